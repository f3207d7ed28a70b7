package catalog

import (
	"fmt"
	"slices"
)

// Mode says whether the component may act on OLM's kinds.
type Mode string

// The values of --mode.
const (
	// ModeAuto observes while OLM's Deployments exist, and manages otherwise.
	ModeAuto Mode = "auto"
	// ModeManage installs and upgrades operators.
	ModeManage Mode = "manage"
	// ModeObserve writes Triptych's own kinds and nothing else.
	ModeObserve Mode = "observe"
)

// Set implements pflag.Value.
func (m *Mode) Set(value string) error {
	if !slices.Contains([]Mode{ModeAuto, ModeManage, ModeObserve}, Mode(value)) {
		return fmt.Errorf("choose %s, %s or %s", ModeAuto, ModeManage, ModeObserve)
	}
	*m = Mode(value)
	return nil
}

func (m *Mode) String() string { return string(*m) }

// Type implements pflag.Value.
func (*Mode) Type() string { return "mode" }
