// Package catalog holds the controllers of the catalog binary.
package catalog

import (
	"context"

	"k8s.io/client-go/rest"

	"triptych.dev/triptych/controllers/catalog/group"
	"triptych.dev/triptych/controllers/catalog/install"
	"triptych.dev/triptych/controllers/catalog/installed"
	"triptych.dev/triptych/controllers/catalog/opcondition"
	"triptych.dev/triptych/controllers/catalog/sources"
	"triptych.dev/triptych/controllers/catalog/subscription"
	"triptych.dev/triptych/controllers/catalog/sweep"
	"triptych.dev/triptych/controllers/catalog/wiring"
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
	return run(ctx, cfg, opts, "")
}

func run(ctx context.Context, cfg *rest.Config, opts Options, observing string) error {
	base, err := managerOptions()
	if err != nil {
		return err
	}
	mgr, err := component.NewManager(cfg, component.Catalog, opts.Options, base)
	if err != nil {
		return err
	}
	env := wiring.Env{Options: opts.Options, Manager: mgr, Catalogs: &wiring.Catalogs{}, Inventory: &wiring.Inventory{}, Observing: observing}
	setups := []func(wiring.Env) error{sources.Setup, installed.Setup}
	if observing == "" {
		setups = append(setups, group.Setup, subscription.Setup, install.Setup, opcondition.Setup, sweep.Setup)
	}
	for _, setup := range setups {
		if err := setup(env); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}
