// Package install carries out InstallPlans and keeps CSVs installed.
package install

import "triptych.dev/triptych/controllers/catalog/wiring"

// Setup adds the package's controllers to the manager.
func Setup(wiring.Env) error { return nil }
