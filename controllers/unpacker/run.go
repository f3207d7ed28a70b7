// Package unpacker holds the controllers of the unpacker binary.
package unpacker

import (
	"context"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"triptych.dev/triptych/internal/component"
)

// Options configure the component.
type Options struct {
	component.Options
}

// DefaultOptions are the options when no flag is given.
func DefaultOptions() Options { return Options{Options: component.DefaultOptions()} }

// Run runs the controllers until ctx ends.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	mgr, err := component.NewManager(cfg, component.Unpacker, opts.Options, manager.Options{})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
