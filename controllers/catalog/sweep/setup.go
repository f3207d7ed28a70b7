// Package sweep removes objects whose owner is gone.
package sweep

import "triptych.dev/triptych/controllers/catalog/wiring"

// Setup adds the package's controllers to the manager.
func Setup(wiring.Env) error { return nil }
