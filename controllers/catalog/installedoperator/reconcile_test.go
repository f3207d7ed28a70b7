package installedoperator

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/catalog/install/inventory"
	"triptych.dev/triptych/internal/catalog/plan/installed"
	"triptych.dev/triptych/internal/catalog/source/model"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/suite"
)

const succeeded = operatorsv1alpha1.CSVPhaseSucceeded

var objects = inventory.Objects{
	Owned:   []v1alpha1.ObjectReference{{Group: "apps", Kind: "Deployment", Name: "widget"}},
	Skipped: []v1alpha1.ObjectReference{{Group: "monitoring.coreos.com", Kind: "ServiceMonitor", Name: "widget"}},
}

func TestARestartChangesNothing(t *testing.T) {
	ns := cluster.Namespace(t)
	catalog := createCatalog(t, ns)
	subscribe(t, ns, catalog, "widget.v1")
	csv := createCSV(t, ns, "widget.v1", succeeded)
	env.Inventory.Put(csv, objects)
	before := await(t, csv, func(s installedStatus) bool { return running(s) && len(s.Updates) == 1 && len(s.OwnedObjects) == 1 })

	restart("", manager.Options{})
	// Once this one is published, the namespace has had a pass with nothing in memory.
	await(t, createCSV(t, ns, "witness", succeeded), running)
	publish(catalog)
	env.Inventory.Put(csv, objects)
	cluster.ExpectIdle(t, ns)
	if await(t, csv, running).ResourceVersion != before.ResourceVersion {
		t.Errorf("it was rewritten: %v", cluster.Writes(t, ns))
	}
}

func TestAStaleCacheDoesNotUnlinkASubscription(t *testing.T) {
	ns := cluster.Namespace(t)
	subscribe(t, ns, createCatalog(t, ns), "widget.v1")
	blind := map[client.Object]cache.ByObject{
		&operatorsv1alpha1.Subscription{}: {Label: labels.SelectorFromSet(labels.Set{"never": "seen"})},
	}
	restart("", manager.Options{Cache: cache.Options{ByObject: blind}})
	defer restart("", manager.Options{})
	if s := await(t, createCSV(t, ns, "widget.v1", succeeded), running).Status; s.Subscription != "widget" || s.Package != "widget" {
		t.Errorf("got %+v", s)
	}
}

func TestObservingIsSaid(t *testing.T) {
	restart("OLM is installed", manager.Options{})
	csv := createCSV(t, cluster.Namespace(t), "widget.v1", succeeded)
	managed := meta.FindStatusCondition(await(t, csv, running).Status.Conditions, v1alpha1.ConditionManaged)
	if managed == nil || managed.Status != metav1.ConditionFalse || managed.Message != "OLM is installed" {
		t.Errorf("got %+v", managed)
	}
	restart("", manager.Options{})
	await(t, csv, func(s installedStatus) bool { return len(s.Conditions) == 1 })
}

func TestEveryField(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	catalog := createCatalog(t, ns)
	sub := subscribe(t, ns, catalog, "widget.v1")
	csv := createCSV(t, ns, "widget.v1", succeeded, func(csv *olm.CSV) {
		csv.Annotations = map[string]string{
			olm.AnnotationProperties: `{"properties":[
				{"type":"olm.package","value":{"packageName":"widget","version":"1.0.0"}},{"type":"x","value":4.10}]}`,
		}
		csv.Spec.CustomResourceDefinitions.Owned = []operatorsv1alpha1.CRDDescription{
			{Name: "widgets.acme.example", Version: "v1", Kind: "Widget"},
		}
		csv.Spec.APIServiceDefinitions.Required = []operatorsv1alpha1.APIServiceDescription{
			{Name: "dials", Group: "acme.example", Version: "v1", Kind: "Dial"},
		}
	})
	await(t, csv, running)
	env.Inventory.Put(csv, objects)
	await(t, csv, func(s installedStatus) bool { return len(s.OwnedObjects) > 0 })

	plan := &operatorsv1alpha1.InstallPlan{
		ObjectMeta: fixture.Meta(ns, "install-x"),
		Spec:       operatorsv1alpha1.InstallPlanSpec{Approval: "Manual", ClusterServiceVersionNames: []string{"widget.v2"}},
	}
	cluster.Create(t, plan)
	plan.Status = operatorsv1alpha1.InstallPlanStatus{Phase: operatorsv1alpha1.InstallPlanPhaseRequiresApproval, CatalogSources: []string{}}
	suite.Must(t, cluster.Client.Status().Update(t.Context(), plan))
	cluster.Edit(t, sub, func() { sub.Annotations = map[string]string{v1alpha1.AnnotationVersion: "1.x"} })
	sub.Status.CurrentCSV, sub.Status.InstallPlanRef = "widget.v2", &corev1.ObjectReference{Name: plan.Name}
	suite.Must(t, cluster.Client.Status().Update(t.Context(), sub))

	got := await(t, csv, func(s installedStatus) bool { return s.PlanAwaitingApproval != "" })
	if diff := cmp.Diff(installedStatus{
		ObservedGeneration: 1, Conditions: got.Status.Conditions, Package: "widget", Version: "1.0.0", Phase: "Succeeded",
		Subscription: "widget", Channel: "stable", CatalogSourceRef: &v1alpha1.CatalogSourceReference{Name: "acme", Namespace: ns},
		VersionPin: "1.x", PlanAwaitingApproval: "install-x",
		ProvidedAPIs: []v1alpha1.API{{Group: "acme.example", Version: "v1", Kind: "Widget", Plural: "widgets"}},
		RequiredAPIs: []v1alpha1.API{{Group: "acme.example", Version: "v1", Kind: "Dial", Plural: "dials"}},
		Properties: []v1alpha1.Property{
			{Type: "olm.package", Value: `{"packageName":"widget","version":"1.0.0"}`}, {Type: "x", Value: "4.10"},
		},
		UpdatesKnown: true,
		Updates: []v1alpha1.Update{
			{Name: "widget.v2", Version: "2.0.0", Channel: "stable", Steps: 1, OutsidePin: true, MaxOpenShiftVersion: new("4.10")},
		},
		UpgradeGraph: &v1alpha1.UpgradeGraph{Format: 1, Versions: []v1alpha1.GraphVersion{
			{Name: "widget.v1", Version: "1.0.0", Next: []v1alpha1.GraphEdges{{Channel: "stable", To: []int32{1}}}},
			{Name: "widget.v2", Version: "2.0.0", OutsidePin: true, MaxOpenShiftVersion: new("4.10")},
		}},
		OwnedObjects: objects.Owned, SkippedObjects: objects.Skipped,
	}, got.Status); diff != "" || !metav1.IsControlledBy(got, csv) {
		t.Errorf("owners %v: %s", got.OwnerReferences, diff)
	}

	cluster.Edit(t, plan, func() { plan.Spec.Approved = true })
	await(t, csv, func(s installedStatus) bool { return s.PlanAwaitingApproval == "" })
	env.Catalogs.Put(model.Snapshot{Source: client.ObjectKeyFromObject(catalog), UID: catalog.UID, Failure: "gone"})
	await(t, csv, func(s installedStatus) bool { return !s.UpdatesKnown && len(s.Updates) == 0 })
	suite.Must(t, cluster.Client.Delete(t.Context(), sub))
	await(t, csv, func(s installedStatus) bool { return s.Subscription == "" && s.Channel == "" && s.Package == "widget" })
}

func TestItFollowsItsCSV(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	csv := createCSV(t, ns, "widget.v1", operatorsv1alpha1.CSVPhasePending)
	await(t, csv, is(v1alpha1.ConditionReconciling, "Pending"))
	setPhase(t, csv, operatorsv1alpha1.CSVPhaseFailed)
	await(t, csv, is(v1alpha1.ConditionStalled, "Failed"))
	setPhase(t, csv, succeeded)
	obj := await(t, csv, running)

	suite.Must(t, cluster.Client.Delete(t.Context(), obj))
	await(t, csv, running)

	// In mid-upgrade the Subscription names only the successor.
	subscribe(t, ns, createCatalog(t, ns), "widget.v2")
	createCSV(t, ns, "widget.v2", operatorsv1alpha1.CSVPhaseInstalling, func(csv *olm.CSV) { csv.Spec.Replaces = "widget.v1" })
	setPhase(t, csv, operatorsv1alpha1.CSVPhaseReplacing)
	await(t, csv, func(s installedStatus) bool {
		return is(v1alpha1.ConditionReconciling, "Replacing")(s) && s.Subscription == "widget"
	})

	suite.Must(t, cluster.Client.Delete(t.Context(), csv))
	cluster.AwaitGone(t, obj)
}

func TestCopiesAndStraysHaveNone(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	stray := &v1alpha1.InstalledOperator{ObjectMeta: fixture.Meta(ns, "stray")}
	cluster.Create(t, stray)
	createCSV(t, ns, "copy", succeeded, func(csv *olm.CSV) {
		csv.Labels = map[string]string{operatorsv1alpha1.CopiedLabelKey: "elsewhere"}
	})
	await(t, createCSV(t, ns, "original", succeeded), running)
	cluster.AwaitGone(t, stray)
	var all v1alpha1.InstalledOperatorList
	suite.Must(t, cluster.Client.List(t.Context(), &all, client.InNamespace(ns)))
	if len(all.Items) != 1 {
		t.Errorf("got %+v", all.Items)
	}
}

func TestAMalformedCSVMarksOnlyItsOwn(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	cluster.Apply(t, ns, `apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: version}
spec: {displayName: x, version: latest, install: {strategy: deployment}}`)
	await(t, fixture.CSV(ns, "version"), is(v1alpha1.ConditionStalled, installed.ReasonMalformedSpec))
	for reason, edit := range map[string]func(*olm.CSV){
		installed.ReasonMalformedCRDName: func(csv *olm.CSV) {
			csv.Name, csv.Spec.CustomResourceDefinitions.Owned = "crd", []operatorsv1alpha1.CRDDescription{
				{Name: "widgets", Version: "v1", Kind: "Widget"},
			}
		},
		installed.ReasonMalformedProperties: func(csv *olm.CSV) {
			csv.Name, csv.Annotations = "json", map[string]string{olm.AnnotationProperties: "["}
		},
		installed.ReasonReplacementCycle: func(csv *olm.CSV) { csv.Name, csv.Spec.Replaces = "self", "self" },
	} {
		await(t, createCSV(t, ns, "", succeeded, edit), is(v1alpha1.ConditionStalled, reason))
	}
	subscribe(t, ns, fixture.Source(ns, "Not a name", ""), "widget.v1")
	await(t, createCSV(t, ns, "widget.v1", succeeded), func(s installedStatus) bool { return running(s) && s.Subscription == "widget" })
}

func TestUpdatesComeOnlyFromVisibleCatalogs(t *testing.T) {
	t.Parallel()
	ns, global := cluster.Namespace(t), env.GlobalCatalogNamespace
	sub := subscribe(t, ns, createCatalog(t, global), "widget.v1")
	csv := createCSV(t, ns, "widget.v1", succeeded)
	known := func(s installedStatus) bool { return s.UpdatesKnown && len(s.Updates) == 1 }
	await(t, csv, known)

	group := fixture.Group(ns)
	group.Annotations = map[string]string{installed.AnnotationExcludeGlobal: "true"}
	cluster.Create(t, group)
	await(t, csv, func(s installedStatus) bool { return !s.UpdatesKnown && len(s.Updates) == 0 })
	suite.Must(t, cluster.Client.Delete(t.Context(), group))
	await(t, csv, known)

	foreign := createCatalog(t, cluster.Namespace(t))
	cluster.Edit(t, sub, func() { sub.Spec.CatalogSourceNamespace = foreign.Namespace })
	await(t, csv, func(s installedStatus) bool { return !s.UpdatesKnown && len(s.Updates) == 0 })
}

func TestDeprecationsFollowTheCatalog(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	catalog := createCatalog(t, ns)
	subscribe(t, ns, catalog, "widget.v1")
	csv := createCSV(t, ns, "widget.v1", succeeded)
	publish(catalog, func(pkg *model.Package) {
		pkg.Deprecation, pkg.Channels["stable"].Deprecation = "Use gadget.\n", "Follow fast."
		pkg.Bundles["widget.v1"].Deprecation, pkg.Bundles["widget.v2"].Deprecation = "It leaks.", "It is not installed."
	})
	want := []v1alpha1.Deprecation{
		{Scope: "Package", Name: "widget", Message: "Use gadget."}, {Scope: "Channel", Name: "stable", Message: "Follow fast."},
		{Scope: "Bundle", Name: "widget.v1", Message: "It leaks."},
	}
	await(t, csv, func(s installedStatus) bool { return cmp.Equal(want, s.Deprecations) })
	publish(catalog)
	await(t, csv, func(s installedStatus) bool { return s.UpdatesKnown && len(s.Deprecations) == 0 })
}

func TestTheGraphHoldsWhatWasRolledBack(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	subscribe(t, ns, createCatalog(t, ns), "widget.v1")
	csv := createCSV(t, ns, "widget.v1", succeeded, func(csv *olm.CSV) {
		const record = `{"format":1,"rollbacks":[{"name":"widget.v2","version":"2.0.0"}]}`
		csv.Annotations = map[string]string{installed.AnnotationRolledBack: record}
	})
	held := func(want bool) func(installedStatus) bool {
		return func(s installedStatus) bool {
			return s.UpgradeGraph != nil && len(s.UpgradeGraph.Versions) == 2 &&
				strings.Contains(s.UpgradeGraph.Versions[1].Hold, installed.AnnotationRolledBack) == want
		}
	}
	await(t, csv, held(true))
	cluster.Edit(t, csv, func() { delete(csv.Annotations, installed.AnnotationRolledBack) })
	await(t, csv, held(false))
}

func TestOnlyPassingStatesAreHeld(t *testing.T) {
	var installing, ready installedStatus
	meta.SetStatusCondition(&installing.Conditions, metav1.Condition{Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue})
	meta.SetStatusCondition(&ready.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue})
	if (change{status: installing}).delay() <= 0 {
		t.Error("the start of an install is written at once")
	}
	if (change{status: ready}).delay() > 0 ||
		(change{status: installing, current: &v1alpha1.InstalledOperator{Status: ready}}).delay() > 0 {
		t.Error("that an operator starts or stops running is held back")
	}
}
