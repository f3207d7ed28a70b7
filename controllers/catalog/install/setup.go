// Package install carries out InstallPlans, and keeps each CSV's operator running.
package install

import (
	"triptych.dev/triptych/controllers/catalog/install/bundles"
	"triptych.dev/triptych/controllers/catalog/install/objects"
	"triptych.dev/triptych/controllers/catalog/install/operator"
	"triptych.dev/triptych/controllers/catalog/install/plan"
	"triptych.dev/triptych/controllers/catalog/wiring"
)

// Setup adds the package's controllers to the manager.
func Setup(env wiring.Env) error {
	store, err := objects.NewStore(env.Manager)
	if err != nil {
		return err
	}
	loader := bundles.NewLoader(env, env.Manager.GetClient(), env.Manager.GetAPIReader())
	if err := plan.Setup(env, store, loader); err != nil {
		return err
	}
	return operator.Setup(env, store, loader)
}
