package main

import (
	"bufio"
	"fmt"
	"strings"

	"golang.org/x/term"

	"tlcache/internal/ctl/terminal"
)

const (
	enterScreen = "\x1b[?1049h\x1b[?25l" // switch to the alternate screen and hide the cursor
	leaveScreen = "\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	eraseLine   = "\x1b[2K"
	eraseBelow  = "\x1b[J"

	quitKeys = "qQ\x03\x04\x1c" // q, Q, Ctrl-C, Ctrl-D and Ctrl-\
)

// A screen draws on the terminal's alternate screen. restore returns the terminal to its
// previous state.
type screen struct {
	env     environment
	restore func()
}

// openScreen switches to the alternate screen and raw input mode. It calls quit when the user
// presses one of quitKeys.
func openScreen(env environment, quit func()) (screen, error) {
	restoreInputMode := func() {}
	if fd, ok := getTerminalFD(env.stdin); ok {
		modes, err := term.MakeRaw(fd)
		if err != nil {
			return screen{}, err
		}
		restoreInputMode = func() { _ = term.Restore(fd, modes) } // fails only if the terminal was closed
		go func() {
			defer quit()
			for keys := bufio.NewReader(env.stdin); ; {
				if key, err := keys.ReadByte(); err != nil || strings.IndexByte(quitKeys, key) >= 0 {
					return
				}
			}
		}()
	}
	fmt.Fprint(env.stdout, enterScreen)
	return screen{env, func() {
		fmt.Fprint(env.stdout, leaveScreen)
		restoreInputMode()
	}}, nil
}

// draw replaces the screen's contents with lines, truncated to the terminal's size.
func (s screen) draw(lines []string) error {
	width, height := s.env.getTerminalSize()
	var visibleLines []string
	for _, line := range lines[:min(len(lines), height)] {
		visibleLines = append(visibleLines, eraseLine+terminal.Truncate(terminal.Escape(line), width-1))
	}
	_, err := fmt.Fprint(s.env.stdout, cursorHome+strings.Join(visibleLines, "\r\n")+eraseBelow)
	return err
}
