//go:build e2e

package e2e_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"triptych.dev/triptych/internal/component"
	"triptych.dev/triptych/test/controlplane"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/suite"
)

const system = component.DefaultSystemNamespace

// makeTarget runs make with the image under test, which is in the environment as IMG.
func makeTarget(t *testing.T, args ...string) { t.Helper(); run(t, "make", args...) }

func pods(t *testing.T, namespace string, opts ...client.ListOption) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	suite.Must(t, admin.List(t.Context(), &list, append(opts, client.InNamespace(namespace))...))
	return list.Items
}

// awaitPods waits until exactly n pods of a component exist, all of them ready.
func awaitPods(t *testing.T, name component.Name, n int) {
	t.Helper()
	suite.Eventually(t, func() error {
		all, ready := pods(t, system, client.MatchingLabels{"app.kubernetes.io/component": string(name)}), 0
		for _, pod := range all {
			if s := pod.Status.ContainerStatuses; len(s) == 1 && s[0].Ready && pod.DeletionTimestamp == nil {
				ready++
			}
		}
		if len(all) != n || ready != n {
			return fmt.Errorf("%s has %d pods, %d of them ready; want %d", name, len(all), ready, n)
		}
		return nil
	})
}

func awaitAll(t *testing.T, n int) {
	t.Helper()
	for _, name := range component.All {
		awaitPods(t, name, n)
	}
}

func (g greeter) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	return pods(t, g.name, client.MatchingLabels{"app": g.name})
}

// incarnation changes whenever one of the operator's pods is replaced or restarted.
func (g greeter) incarnation(t *testing.T) []string {
	t.Helper()
	var ids []string
	for _, pod := range g.pods(t) {
		for _, c := range pod.Status.ContainerStatuses {
			ids = append(ids, fmt.Sprint(pod.UID, c.ContainerID, pod.DeletionTimestamp))
		}
	}
	if len(ids) == 0 {
		t.Fatal("the operator has no running pod")
	}
	return ids
}

func TestMetricsNeedAnAuthorizedToken(t *testing.T) {
	t.Parallel()
	ns := namespace(t)
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: fixture.Meta("", ns),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "triptych-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: ns, Name: "reader"}},
	}
	kube.Create(t, &corev1.ServiceAccount{ObjectMeta: fixture.Meta(ns, "reader")}, &corev1.ServiceAccount{ObjectMeta: fixture.Meta(ns, "other")}, binding)
	defer func() { suite.Must(t, admin.Delete(t.Context(), binding)) }()
	token := func(account string) string {
		return strings.TrimSpace(kubectl(t, "create", "token", "-n", ns, account))
	}
	wants := map[string]int{"": http.StatusUnauthorized, "nonsense": http.StatusUnauthorized, token("other"): http.StatusForbidden, token("reader"): http.StatusOK}

	for _, name := range component.All {
		awaitPods(t, name, 1)
		for token, want := range wants {
			code, body := scrape(t, name, token)
			if code != want || strings.Contains(body, "go_goroutines") != (want == http.StatusOK) {
				t.Errorf("%s answered %d, want %d: %.200s", name, code, want, body)
			}
		}
	}
}

func scrape(t *testing.T, name component.Name, token string) (int, string) {
	t.Helper()
	forward := exec.Command(os.Getenv("KUBECTL"), "port-forward", "-n", system, "service/"+name.Identity()+"-metrics", ":metrics")
	out, err := forward.StdoutPipe()
	suite.Must(t, err)
	suite.Must(t, forward.Start())
	defer func() { _, _ = forward.Process.Kill(), forward.Wait() }()
	line, err := bufio.NewReader(out).ReadString('\n')
	suite.Must(t, err)

	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)+"/metrics", nil)
	suite.Must(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	// The endpoint's certificate is self-signed.
	resp, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(req)
	suite.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	suite.Must(t, err)
	return resp.StatusCode, string(body)
}

// One operator runs throughout, while Triptych is removed and deployed again in every way there is.
func TestDeployingNeverRestartsAnOperator(t *testing.T) {
	running := mainJob(t)
	before := running.incarnation(t)
	t.Cleanup(func() {
		if out, err := exec.Command("make", "-C", controlplane.Root(), "deploy").CombinedOutput(); err != nil {
			t.Errorf("deploying again: %v\n%s", err, out)
		}
	})

	t.Run("deployed again and restarted", func(t *testing.T) {
		makeTarget(t, "deploy")
		kubectl(t, "rollout", "restart", "deployment", "-n", system)
		kubectl(t, "rollout", "status", "deployment", "-n", system)
		mainJob(t)
	})
	t.Run("undeployed", func(t *testing.T) {
		makeTarget(t, "undeploy")
		awaitAll(t, 0)
		running.greet(t, "grace", "Welcome")
	})
	for name, works := range map[component.Name]func(*testing.T){
		component.Unpacker:    unpacksByHand,
		component.UpgradeGate: func(t *testing.T) { running.awaitBlocking(t, running.gate(t, "4.19"), "") },
		component.Catalog:     func(t *testing.T) { waitsForUnpacker(t) },
	} {
		t.Run(string(name)+" alone", func(t *testing.T) {
			makeTarget(t, "deploy", "COMPONENTS="+string(name))
			works(t)
			if got := kubectl(t, "get", "deployments", "-n", system, "-o", "name"); got != "deployment.apps/"+name.Identity()+"\n" {
				t.Errorf("deployed:\n%s", got)
			}
			makeTarget(t, "undeploy", "COMPONENTS="+string(name))
		})
	}
	t.Run("from dist/install.yaml", func(t *testing.T) {
		makeTarget(t, "build-installer")
		kubectl(t, "apply", "-f", "dist/install.yaml")
		mainJob(t)
		makeTarget(t, "undeploy")
	})
	t.Run("from a clone", func(t *testing.T) {
		clone := t.TempDir()
		run(t, "git", "clone", "--quiet", "file://"+controlplane.Root(), clone)
		makeTarget(t, "-C", clone, "deploy")
		mainJob(t)
	})

	if diff := cmp.Diff(before, running.incarnation(t)); diff != "" {
		t.Errorf("the operator was restarted:\n%s", diff)
	}
}
