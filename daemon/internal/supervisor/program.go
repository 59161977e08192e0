package supervisor

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/logs"
)

// A Program starts provers.
type Program interface {
	Start() (*Process, error)
	// Close is called when no more are needed.
	Close() error
}

// A Process is a running prover, which ends when Conn is closed.
type Process struct {
	Conn net.Conn
	PID  int
	// Kill ends one that does not. It is nil if that cannot be done.
	Kill func()
	// Wait returns how it ended, once its memory and its cards are free.
	Wait func() error
}

// InProcess is a Program whose provers are goroutines, which call it.
type InProcess func(net.Conn) error

// Start is Program.Start.
func (serve InProcess) Start() (*Process, error) {
	near, far := net.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- serve(far) }()
	return &Process{Conn: near, PID: os.Getpid(), Wait: func() error { return <-ended }}, nil
}

// Close is Program.Close.
func (InProcess) Close() error { return nil }

// An Executable is a Program whose provers are child processes, with the link as their
// standard input. It holds its file open and runs that, whatever has since been installed under
// its name. So a crash is no upgrade, and a failed upgrade can be undone.
type Executable struct {
	File *os.File
	Args []string // with the program's name
	// Log takes the provers' log lines, and Other whatever else they print.
	Log, Other io.Writer
}

// Close is Program.Close.
func (e *Executable) Close() error { return e.File.Close() }

// Start is Program.Start.
func (e *Executable) Start() (*Process, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	output, sink := io.Pipe()
	cmd := &exec.Cmd{Args: e.Args, Stdin: far, Stdout: sink, Stderr: sink, WaitDelay: time.Second}
	bindToParent(cmd, e.File)

	started, ended, lastWords := make(chan error, 1), make(chan error, 1), make(chan string, 1)
	go func() { lastWords <- e.relay(output) }()
	go func() {
		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			err = cmp.Or(cmd.Wait(), errors.New("exit status 0"))
		}
		_ = sink.Close()
		if words := <-lastWords; words != "" {
			err = fmt.Errorf("%w: %.300s", err, words)
		}
		ended <- err
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run %s: %w", e.Args[0], cmp.Or(errors.Unwrap(err), err)), near.Close())
	}
	return &Process{Conn: near, PID: cmd.Process.Pid, Kill: func() { _ = cmd.Process.Kill() }, Wait: func() error { return <-ended }}, nil
}

// relay passes a prover's output on in whole lines. It returns the first line of what follows
// the last log line, which is the cause if Go's runtime or the loader ended the process.
func (e *Executable) relay(output io.Reader) (lastWords string) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadBytes('\n')
		switch {
		case len(line) == 0:
			return lastWords
		case err == nil && logs.IsOwn(line):
			lastWords = ""
			_, _ = e.Log.Write(line)
		case !logs.IsOwn(line): // one that a kill cut short is dropped
			text := strings.TrimSuffix(string(line), "\n")
			lastWords = cmp.Or(lastWords, strings.ToValidUTF8(text, "?"))
			fmt.Fprintln(e.Other, text)
		}
	}
}

func socketPair() (near net.Conn, far *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, far := os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link")
	defer file.Close()
	if near, err = net.FileConn(file); err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return near, far, nil
}
