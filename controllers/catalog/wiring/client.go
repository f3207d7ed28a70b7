package wiring

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"triptych.dev/triptych/internal/component"
)

// ConsistentClient returns a client whose cached reads wait for its own writes.
// Use it only for kinds that are cached without a selector, and in the form in
// which they are cached: a write starts an informer, and a read waits for the write to show there.
func (e Env) ConsistentClient() (client.Client, error) {
	return client.New(e.Manager.GetConfig(), client.Options{
		HTTPClient: e.Manager.GetHTTPClient(),
		Scheme:     e.Manager.GetScheme(),
		Mapper:     e.Manager.GetRESTMapper(),
		FieldOwner: component.Catalog.Identity(),
		Cache:      &client.CacheOptions{Reader: e.Manager.GetCache(), EnableReadYourWritesConsistency: new(true)},
	})
}
