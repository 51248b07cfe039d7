package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func mustSucceed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTopRestoresTerminalState(t *testing.T) {
	startDaemon(t)
	master := mustSucceed(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer master.Close()
	number := mustSucceed(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN))
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	tty := mustSucceed(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))
	defer tty.Close()
	getModes := func() unix.Termios { return *mustSucceed(unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)) }
	before, output := getModes(), bufio.NewReader(master)
	readUntil := func(expected string) {
		for seen := ""; !strings.HasSuffix(seen, expected); {
			seen += string(mustSucceed(output.ReadByte()))
		}
	}

	status := make(chan int, 1)
	go func() {
		status <- run(t.Context(), makeArgs("top", "--interval", "10ms"), environment{stdin: tty, stdout: tty, stderr: tty})
	}()
	readUntil(enterScreen)
	readUntil("HOT KEY")
	if getModes() == before {
		t.Error("the terminal is not in raw mode")
	}
	mustSucceed(master.WriteString("q"))
	readUntil(leaveScreen)
	if got := <-status; got != exitOK || getModes() != before {
		t.Errorf("top exited %d with modes %+v, expected 0 with %+v", got, getModes(), before)
	}
}
