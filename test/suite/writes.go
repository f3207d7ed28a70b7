package suite

import (
	"fmt"
	"testing"
	"time"

	"triptych.dev/triptych/test/controlplane"
)

// Writes returns the components' writes so far in one namespace, or everywhere if it is empty.
func (c *Cluster) Writes(t testing.TB, namespace string) []controlplane.Request {
	t.Helper()
	requests, err := c.Requests()
	Must(t, err)
	var writes []controlplane.Request
	for _, r := range requests {
		if r.IsWrite() && (namespace == "" || r.Namespace == namespace) {
			writes = append(writes, r)
		}
	}
	return writes
}

// Settle waits for a second without writes in the namespace, and fails if they never stop.
func (c *Cluster) Settle(t testing.TB, namespace string) {
	t.Helper()
	Eventually(t, func() error {
		before := len(c.Writes(t, namespace))
		time.Sleep(time.Second)
		if more := c.Writes(t, namespace)[before:]; len(more) > 0 {
			return fmt.Errorf("writes go on: %v", more)
		}
		return nil
	})
}
