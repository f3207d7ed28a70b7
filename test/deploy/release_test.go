package deploy_test

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"triptych.dev/triptych/test/controlplane"
	"triptych.dev/triptych/test/suite"
)

// withChart builds the chart as $CHART, beside the install files in $DIST, and has helm keep its own files there too.
func (s shell) withChart() shell {
	dist := s.t.TempDir()
	helm := s.run("hack/tool helm 2>/dev/null")
	s.env = append(s.env, "IMG="+image, "DIST="+dist, "CHART="+filepath.Join(dist, "triptych-1.2.3.tgz"), "HELM="+helm,
		"HELM_CACHE_HOME="+dist, "HELM_CONFIG_HOME="+dist, "HELM_DATA_HOME="+dist)
	s.run("make build-chart build-installer VERSION=1.2.3")
	return s
}

// objects returns what a script prints by kind and name, less the marks that keep Helm from deleting one.
func (s shell) objects(script string) map[string]*unstructured.Unstructured {
	s.t.Helper()
	list, err := controlplane.Decode([]byte(s.run(script)))
	suite.Must(s.t, err)
	all := map[string]*unstructured.Unstructured{}
	for _, obj := range list {
		annotations := obj.GetAnnotations()
		delete(annotations, "helm.sh/resource-policy")
		delete(annotations, "argocd.argoproj.io/sync-options")
		if obj.SetAnnotations(annotations); len(annotations) == 0 {
			obj.SetAnnotations(nil)
		}
		delete(obj.Object, "status")
		all[obj.GetKind()+"/"+obj.GetName()] = obj
	}
	return all
}

func TestTheChartEqualsTheKustomizeTree(t *testing.T) {
	sh := newShell(t).withChart()
	for values, manifests := range map[string]string{
		"besideOLM=auto": `cat "$DIST/install.yaml"`,
		"besideOLM=true": `cat "$DIST/install-beside-olm.yaml"`,
		"besideOLM=true,networkPolicies.enabled=true,podDisruptionBudgets.enabled=true": `cat "$DIST/install-beside-olm.yaml"
			for folder in network-policy pdb; do echo ---; kubectl kustomize config/$folder; done`,
	} {
		if diff := cmp.Diff(sh.objects(manifests), sh.objects(`"$HELM" template triptych "$CHART" --set `+values)); diff != "" {
			t.Errorf("with %s (-kustomize +chart):\n%s", values, diff)
		}
	}
	for _, value := range []string{"catalog.replica=2", "image.repository=m.invalid:5000/t:1.0", "image.digest=abc"} {
		if out, err := sh.try(`"$HELM" template triptych "$CHART" --set ` + value); err == nil || !strings.Contains(out, "schema") {
			t.Errorf("%s gave %v: %.200s", value, err, out)
		}
	}
}

const everything = `kubectl get crd,namespace -o jsonpath='{range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}'`

func TestChartWithoutOLM(t *testing.T) {
	sh := emptyCluster(t).withChart()
	sh.run(`"$HELM" install triptych "$CHART" -n triptych-system --create-namespace`)
	sh.expect(deployments, "triptych-catalog triptych-unpacker triptych-upgradegate")
	sh.run(`kubectl get namespace/olm namespace/operators crd/subscriptions.operators.coreos.com`)
	before := sh.run(everything)

	t.Log("an upgrade brings the CRDs up to date, applies the values, and deletes nothing that holds data")
	const columns = `kubectl get crd upgradegates.triptych.dev -o jsonpath='{..additionalPrinterColumns[0].name}'`
	sh.run(`cd "$DIST"; tar -xf "$CHART"; sed -i.old 's/name: Platform$/name: Changed/' triptych/files/base.yaml
		cat >values.yaml <<END
image: {repository: mirror.invalid/t, digest: "sha256:$(printf %064d 0)"}
imagePullSecrets: [{name: pull}]
proxy: {httpsProxy: "http://proxy.invalid:3128", noProxy: internal.invalid}
networkPolicies: {enabled: true}
podDisruptionBudgets: {enabled: true}
upgradegate: {enabled: false}
unpacker: {replicas: 0}
catalog:
  replicas: 2
  args: ['--global-catalog-namespace=a: "b" {{ c }}']
  env: {GOMEMLIMIT: 1500000000, NOTE: a "b"}
  resources: {limits: {memory: 2Gi}}
  nodeSelector: {role: infra}
  tolerations: [{key: infra, operator: Exists}]
END
		"$HELM" upgrade triptych ./triptych -n triptych-system -f values.yaml`)
	sh.expect(columns, "Changed")
	sh.expect(`kubectl get -n triptych-system deployments,networkpolicies,pdb -o jsonpath='{.items[*].metadata.name} {..replicas}'`,
		strings.Repeat("triptych-catalog triptych-unpacker ", 3)+"2 0")
	mirrored := "mirror.invalid/t@sha256:" + strings.Repeat("0", 64)
	for path, want := range map[string]string{
		`..image`: mirrored, `..env[?(@.name=="TRIPTYCH_IMAGE")].value`: mirrored, `..imagePullSecrets[0].name`: "pull",
		`..env[?(@.name=="GOMEMLIMIT")].value`: "1500000000", `..env[?(@.name=="NOTE")].value`: `a "b"`,
		`..env[?(@.name=="HTTPS_PROXY")].value`: "http://proxy.invalid:3128",
		`..env[?(@.name=="NO_PROXY")].value`:    "internal.invalid,$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local",
		`..args[-1]`:                            `--global-catalog-namespace=a: "b" {{ c }}`, `..tolerations[0].key`: "infra",
		`..resources`:    `{"limits":{"memory":"2Gi"},"requests":{"cpu":"10m","memory":"64Mi"}}`,
		`..nodeSelector`: `{"kubernetes.io/os":"linux","role":"infra"}`,
	} {
		sh.expect(`kubectl get -n triptych-system deployment triptych-catalog -o jsonpath='{`+path+`}'`, want)
	}

	t.Log("a rollback leaves OLM's CRDs and namespaces as they have become")
	const edited = `kubectl get namespace/olm crd/subscriptions.operators.coreos.com -o jsonpath='{.items[*].metadata.resourceVersion}'`
	sh.run(`kubectl label namespace olm pod-security.kubernetes.io/enforce=baseline --overwrite
		kubectl patch crd subscriptions.operators.coreos.com --type json -p '[{"op": "add",
		  "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/newer", "value": {"type": "string"}}]'`)
	versions := sh.run(edited)
	sh.run(`"$HELM" rollback triptych 1 -n triptych-system --force-conflicts`)
	sh.expect(deployments, "triptych-catalog triptych-unpacker triptych-upgradegate")
	sh.expect(edited, versions)

	sh.run(`"$HELM" uninstall triptych -n triptych-system`)
	sh.expect(deployments, "")
	sh.expect(everything, before)
	sh.run(`"$HELM" install triptych "$CHART" -n triptych-system`)
	sh.expect(columns, "Platform")
	sh.expect(everything, before)
}

func TestChartBesideOLM(t *testing.T) {
	sh := emptyCluster(t).withChart()
	sh.run(`go run ./hack/olmcrds | kubectl create -f -
		kubectl create namespace olm
		kubectl create deployment olm-operator -n olm --image=olm.invalid/olm --replicas=0
		kubectl wait --for condition=Established crd --all`)
	const olms = `kubectl get crd,namespace -o jsonpath='{range .items[*]}{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}' |
		grep -v triptych`
	before := sh.run(olms)
	sh.expect(`"$HELM" install triptych "$CHART" | grep -c "OLM keeps the operators"`, "1")
	sh.expect(deployments, "triptych-catalog triptych-unpacker triptych-upgradegate")
	sh.run(`"$HELM" upgrade triptych "$CHART" && "$HELM" uninstall triptych`)
	sh.expect(olms, before)
	sh.expect(`kubectl get namespace triptych-system -o jsonpath='{.status.phase}'`, "Active")
}

// The other platforms take minutes each to compile for.
func TestRelease(t *testing.T) {
	name := "triptych_1.2.3-rc.1_" + runtime.GOOS + "_" + runtime.GOARCH
	sh := newShell(t, "IMG="+image, "DIST="+t.TempDir(), "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "TRIMPATH=false", "LC_ALL=C")
	if out, err := sh.try(`make release VERSION='1.2; true'`); err == nil || !strings.Contains(out, "is not a version") {
		t.Errorf("a bad version gave %v: %s", err, out)
	}
	sh.run(`touch "$DIST/triptych-1.0.0.tgz"; make release VERSION=v1.2.3-rc.1`)
	sh.expect(`cd "$DIST"; echo *`,
		"checksums.txt install-beside-olm.yaml install.yaml triptych-1.2.3-rc.1.tgz triptych_1.2.3-rc.1.spdx.json "+name+".tar.gz")
	sh.expect(`cd "$DIST"; shasum -a 256 -c checksums.txt | grep -c OK`, "5")
	sh.run(`grep -q '"name":"sigs.k8s.io/controller-runtime"' "$DIST"/*.spdx.json`)
	sh.expect(`cd "$DIST"; tar -xf *.tar.gz; for c in unpacker catalog upgradegate; do ./$c --version; done | grep -c 1.2.3-rc.1`, "3")
}
