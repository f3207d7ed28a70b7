package upgradegate_test

import (
	"net/http"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/controllers/upgradegate"
	"triptych.dev/triptych/test/suite"
)

const viewerRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: viewer}
rules: [{apiGroups: [operators.coreos.com, config.openshift.io], resources: [clusterserviceversions, clusterversions], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: viewer}
subjects: [{kind: User, name: viewer}]
`

func user(t *testing.T, name string) *rest.Config {
	u, err := cluster.Env.AddUser(envtest.User{Name: name}, &rest.Config{QPS: -1})
	suite.Must(t, err)
	return u.Config()
}

func TestCheckOnlyReads(t *testing.T) {
	ns := namespace(t)
	cluster.Apply(t, "", viewerRole)
	installed := &v1alpha1.InstalledOperator{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "old"}}
	cluster.Create(t, newCSV(ns, "old", upTo("4.18")), installed)
	installed.Status.Updates = []v1alpha1.Update{{Name: "new", Version: "2.0.0", Channel: "stable", Steps: 1}}
	suite.Must(t, cluster.Client.Status().Update(t.Context(), installed))

	// The viewer may list two kinds, and to it the cluster has no Triptych.
	viewer := user(t, "viewer")
	intercept("/", func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet {
			t.Errorf("check sent %s %s", r.Method, r.URL)
		}
		return next.RoundTrip(r)
	})(viewer, nil)
	intercept("/triptych.dev/", func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return answer(r, http.StatusNotFound), nil
	})(viewer, nil)
	check := func(cfg *rest.Config, says ...string) {
		t.Helper()
		suite.Eventually(t, func() error {
			return contains(upgradegate.Check(t.Context(), cfg, upgradegate.Options{}, v1alpha1.UpgradeGateSpec{}).Message(), says...)
		})
	}
	check(viewer, "No operator blocks the upgrade to Kubernetes 1.")

	becomeOpenShift(t)
	cv := newClusterVersion()
	cluster.Create(t, cv)
	moveTo(t, cv, configv1.UpdateHistory{Version: "4.18.3", State: configv1.CompletedUpdate})
	check(viewer, "1 operator blocks the upgrade to OpenShift 4.19", ns+"/old")
	check(cluster.Config, "Update to 2.0.0")
	check(user(t, "stranger"), "Cannot tell", "forbidden")
}
