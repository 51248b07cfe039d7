package command

import (
	"strings"

	"tlcache/internal/service"
	"tlcache/internal/state/keyspace"
	"tlcache/protocol"
)

// A redisScan is a request of SCAN or HSCAN. These have Redis's grammar and error messages: an
// option may be repeated, and the last value applies.
type redisScan struct {
	service.ScanRequest
	kindName []byte // SCAN's TYPE; nil matches every kind
	noValues bool
}

func (a *Args) parseRedisCursor() uint64 {
	cursor, ok := protocol.ParseUint(a.Next("cursor"))
	if !ok {
		a.Failf("invalid cursor")
	}
	return cursor
}

func (a *Args) parseRedisScan(cursor uint64, isHashScan bool) redisScan {
	scan := redisScan{ScanRequest: service.ScanRequest{Cursor: cursor, Count: service.DefaultScanCount}}
	for a.HasNext() {
		switch hasValue := len(a.Rest) > 1; {
		case hasValue && a.AcceptKeyword("COUNT"):
			if scan.Count = a.ParseInteger("COUNT"); scan.Count < 1 {
				a.Failf("syntax error")
			}
		case hasValue && a.AcceptKeyword("MATCH"):
			scan.Pattern = a.Next("MATCH's pattern")
		case hasValue && !isHashScan && a.AcceptKeyword("TYPE"):
			scan.kindName = a.Next("TYPE's name")
		case a.AcceptKeyword("NOVALUES"):
			if scan.noValues = true; !isHashScan {
				a.Failf("NOVALUES option can only be used in HSCAN")
			}
		default:
			a.Failf("syntax error")
		}
	}
	return scan
}

func scanKeys(c *Call) error {
	scan := c.parseRedisScan(c.parseRedisCursor(), false)
	if c.Err != nil {
		return c.Err
	}
	var isIncluded func(keyspace.Kind) bool
	if scan.kindName != nil {
		isIncluded = func(kind keyspace.Kind) bool { return strings.EqualFold(kindNames[kind], string(scan.kindName)) }
	}
	return c.replyScan(c.Service.ScanKeys(scan.ScanRequest, isIncluded))
}

func scanFields(c *Call) error {
	key, cursor := c.ParseKey(), c.parseRedisCursor()
	h, err := c.findHash(key)
	if err != nil || h.Len() == 0 { // Redis replies for a missing key before it parses the options
		return c.replyScan(service.ScanResult{}, err)
	}
	scan := c.parseRedisScan(cursor, true)
	if c.Err != nil {
		return c.Err
	}
	result := c.Service.ScanFields(h, scan.ScanRequest, !scan.noValues)
	c.writeScanHeader(result)
	for i := 0; i < len(result.Items) && err == nil; i++ { // unlike the items of other scans, values have no size limit
		c.Out.WriteBulk(result.Items[i])
		err = c.CheckReplySize()
	}
	return err
}
