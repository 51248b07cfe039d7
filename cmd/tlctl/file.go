package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// standardStream is the name of standard input or output.
const standardStream = "-"

// read opens path and calls use with the file. It prefixes an error from use with verb and path.
func (e environment) read(verb, path string, use func(io.Reader) error) error {
	file, name := e.stdin, "standard input"
	if path != standardStream {
		opened, err := os.Open(path)
		if err != nil {
			return err
		}
		defer opened.Close()
		file, name = opened, path
	}
	if err := use(file); err != nil {
		return fmt.Errorf("%s %s: %w", verb, name, err)
	}
	return nil
}

// A destination is the file that a command writes.
type destination struct {
	File  string `arg:"" help:"The file to write, or - for standard output."`
	Force bool   `help:"Replace the file if it exists."`
}

// write creates the file atomically and durably, with mode 0600. It returns the environment
// for the command's report, which goes to standard error if the file is standard output.
func (d destination) write(env environment, writeContents func(io.Writer) error) (environment, error) {
	if d.File == standardStream {
		err := writeContents(env.stdout)
		env.stdout = env.stderr
		return env, err
	}
	if err := d.checkCanCreate(); err != nil {
		return env, err
	}
	dir := filepath.Dir(d.File)
	temp, err := os.CreateTemp(dir, ".tlctl-*.partial")
	if err != nil {
		return env, err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	for _, step := range []func() error{
		func() error { return writeContents(temp) },
		temp.Sync,
		temp.Close,
		d.checkCanCreate,
		func() error { return os.Rename(temp.Name(), d.File) },
		func() error { return syncDirectory(dir) },
	} {
		if err := step(); err != nil {
			return env, err
		}
	}
	return env, nil
}

func (d destination) checkCanCreate() error {
	switch info, err := os.Lstat(d.File); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s exists and is not a regular file: name a file, or - for standard output", d.File)
	case !d.Force:
		return fmt.Errorf("%s exists: pass --force to replace it", d.File)
	}
	return nil
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
