// Package api_test checks the CRDs and the samples on a real API server.
package api_test

import (
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/test/suite"
)

var cluster *suite.Cluster

func TestMain(m *testing.M) {
	os.Exit(suite.Main(m, func(c *suite.Cluster) { cluster = c }))
}

// Without this default, kstatus would call an object that nobody has looked at Current.
func TestNewObjectsAreNotYetObserved(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "new"}
	policy := &v1alpha1.UnpackPolicy{ObjectMeta: meta}
	unpack := &v1alpha1.BundleUnpack{ObjectMeta: meta, Spec: v1alpha1.BundleUnpackSpec{Image: "localhost/widget:1"}}
	operator := &v1alpha1.InstalledOperator{ObjectMeta: meta}
	gate := &v1alpha1.UpgradeGate{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}
	cluster.Create(t, policy, unpack, operator, gate)
	for kind, got := range map[string]int64{
		"UnpackPolicy":      policy.Status.ObservedGeneration,
		"BundleUnpack":      unpack.Status.ObservedGeneration,
		"InstalledOperator": operator.Status.ObservedGeneration,
		"UpgradeGate":       gate.Status.ObservedGeneration,
	} {
		if got != -1 {
			t.Errorf("a new %s has observedGeneration %d", kind, got)
		}
	}
}
