package command

import (
	"math"

	"tlcache/internal/service"
)

const (
	scanSyntax = "cursor [MATCH pattern] [COUNT n]"
	scanReply  = "The next cursor, 0 at the end, and an array, as SSCAN."
)

// parseScan parses scanSyntax.
func (a *Args) parseScan() service.ScanRequest {
	request := service.ScanRequest{Cursor: a.ParseID("cursor"), Count: service.DefaultScanCount}
	for a.HasNext() {
		switch a.ParseOption("MATCH", "COUNT") {
		case "MATCH":
			request.Pattern = a.Next("MATCH's pattern")
		case "COUNT":
			request.Count = int64(a.ParseNumber("COUNT", 1, math.MaxInt64))
		}
	}
	return request
}

func (c *Call) replyScan(result service.ScanResult, err error) error {
	c.writeScanHeader(result)
	for _, item := range result.Items {
		c.Out.WriteBulk(item)
	}
	return err
}

func (c *Call) writeScanHeader(result service.ScanResult) {
	c.Out.WriteArrayHeader(2)
	c.Out.WriteBulkUint(result.Next)
	c.Out.WriteArrayHeader(len(result.Items))
}
