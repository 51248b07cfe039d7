package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A ticker uses a timerfd, because an idle Go runtime rounds its timers up to a millisecond.
// Waiting uses the network poller and does not block a thread.
type ticker struct{ *os.File }

func newTicker(interval time.Duration) (ticker, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return ticker{}, err
	}
	every := unix.NsecToTimespec(interval.Nanoseconds())
	t := ticker{os.NewFile(uintptr(fd), "ticker")}
	if err = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		t.Close()
	}
	return t, err
}

func (t ticker) wait() error {
	var ticks [8]byte
	_, err := t.Read(ticks[:])
	return err
}
