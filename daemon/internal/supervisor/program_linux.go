package supervisor

import (
	"os"
	"os/exec"
	"syscall"
)

// bindToParent makes cmd run an open file, and die with this process even if it is frozen. In a
// group of its own it gets no signal from the terminal.
func bindToParent(cmd *exec.Cmd, program *os.File) {
	cmd.Path, cmd.ExtraFiles = "/proc/self/fd/3", []*os.File{program}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
