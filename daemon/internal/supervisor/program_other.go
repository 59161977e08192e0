//go:build !linux

package supervisor

import (
	"os"
	"os/exec"
	"syscall"
)

// bindToParent runs whatever now has the file's name, and leaves it to the closed link to end
// the child: only Linux has the means for more.
func bindToParent(cmd *exec.Cmd, program *os.File) {
	cmd.Path, cmd.SysProcAttr = program.Name(), &syscall.SysProcAttr{Setpgid: true}
}
