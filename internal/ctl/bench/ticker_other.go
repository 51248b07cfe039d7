//go:build !linux

package bench

import "time"

type ticker struct{ ticks *time.Ticker }

func newTicker(interval time.Duration) (ticker, error) { return ticker{time.NewTicker(interval)}, nil }

func (t ticker) Close() { t.ticks.Stop() }

func (t ticker) wait() error {
	<-t.ticks.C
	return nil
}
