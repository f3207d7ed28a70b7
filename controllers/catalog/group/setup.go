// Package group keeps OperatorGroups' targets and roles.
package group

import "triptych.dev/triptych/controllers/catalog/wiring"

// Setup adds the package's controllers to the manager.
func Setup(wiring.Env) error { return nil }
