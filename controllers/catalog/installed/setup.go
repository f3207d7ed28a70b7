// Package installed publishes InstalledOperators.
package installed

import "triptych.dev/triptych/controllers/catalog/wiring"

// Setup adds the package's controllers to the manager.
func Setup(wiring.Env) error { return nil }
