package installedoperator

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/blang/semver/v4"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/catalog/install/inventory"
	"triptych.dev/triptych/internal/catalog/plan/forecast"
	"triptych.dev/triptych/internal/catalog/plan/pending"
	"triptych.dev/triptych/internal/catalog/query"
	"triptych.dev/triptych/internal/catalog/setup"
	"triptych.dev/triptych/internal/catalog/source/model"
	"triptych.dev/triptych/internal/catalog/source/store"
	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/suite"
)

var (
	cluster *suite.Cluster
	// env and stop belong to the running controller. Only tests that are not parallel restart it.
	env  setup.Env
	stop = func() {}
)

func TestMain(m *testing.M) {
	os.Exit(suite.Main(m, func(c *suite.Cluster) {
		cluster = c
		restart("", ctrlmanager.Options{})
	}))
}

// restart runs this controller alone, so that the tests decide the state of CSVs and Subscriptions.
func restart(observing string, base ctrlmanager.Options) {
	stop()
	env = setup.Env{Options: manager.DefaultOptions(), Catalogs: &store.Catalogs{}, Inventory: &inventory.Inventory{}, Observing: observing}
	env.Updates, env.Forecasts = &pending.Updates{}, &forecast.Forecasts{}
	own := env
	base.Scheme = cluster.Client.Scheme()
	stop = cluster.Go(func(ctx context.Context) (err error) {
		own.Manager, err = manager.New(cluster.ConfigOf(manager.Catalog), manager.Catalog, own.Options, base)
		if err == nil {
			own.Policies = query.Policies{Cache: own.Manager.GetCache(), SystemNamespace: own.SystemNamespace}
			own.Version = &query.ServerVersion{Discovery: discovery.NewDiscoveryClientForConfigOrDie(cluster.Config),
				Clock: own.Manager.Clock}
			err = Setup(own)
		}
		if err != nil {
			return err
		}
		return own.Manager.Start(ctx)
	})
}

func createCSV(t *testing.T, namespace, name string, phase operatorsv1alpha1.ClusterServiceVersionPhase, edits ...func(*olm.CSV)) *olm.CSV {
	t.Helper()
	csv := fixture.CSV(namespace, name)
	csv.Spec.Version.Version = semver.MustParse("1.0.0")
	csv.Spec.InstallStrategy.StrategyName = operatorsv1alpha1.InstallStrategyNameDeployment
	csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs = []operatorsv1alpha1.StrategyDeploymentSpec{}
	for _, edit := range edits {
		edit(csv)
	}
	cluster.Create(t, csv)
	setPhase(t, csv, phase)
	return csv
}

func setPhase(t *testing.T, csv *olm.CSV, phase operatorsv1alpha1.ClusterServiceVersionPhase) {
	t.Helper()
	csv.Status.Phase, csv.Status.Message = phase, "it is "+string(phase)
	suite.Must(t, cluster.Client.Status().Update(t.Context(), csv))
}

// createCatalog makes a catalog whose channel leads from widget.v1 to widget.v2, which has a limit.
func createCatalog(t *testing.T, namespace string) *operatorsv1alpha1.CatalogSource {
	t.Helper()
	catalog := fixture.Source(namespace, "acme", "localhost/unused")
	cluster.Create(t, catalog)
	publish(catalog)
	return catalog
}

func publish(catalog *operatorsv1alpha1.CatalogSource, edits ...func(*model.Package)) {
	pkg := &model.Package{
		Name: "widget", DefaultChannel: "stable",
		Channels: map[string]*model.Channel{
			"stable": {Name: "stable", Entries: []model.Entry{{Name: "widget.v1"}, {Name: "widget.v2", Replaces: "widget.v1"}}},
		},
		Bundles: map[string]*model.Bundle{
			"widget.v1": {Package: "widget", Name: "widget.v1", Version: semver.MustParse("1.0.0")},
			"widget.v2": {
				Package: "widget", Name: "widget.v2", Version: semver.MustParse("2.0.0"),
				Properties: []olm.Property{{Type: olm.PropertyMaxOpenShiftVersion, Value: json.RawMessage("4.10")}},
			},
		},
	}
	for _, edit := range edits {
		edit(pkg)
	}
	index := &model.Index{Packages: map[string]*model.Package{pkg.Name: pkg}}
	env.Catalogs.Put(model.Snapshot{Source: client.ObjectKeyFromObject(catalog), UID: catalog.UID, Index: index})
}

// subscribe makes a Subscription to widget that has installed a CSV.
func subscribe(t *testing.T, namespace string, catalog *operatorsv1alpha1.CatalogSource, installed string) *operatorsv1alpha1.Subscription {
	t.Helper()
	sub := fixture.Subscription(namespace, "widget", catalog)
	sub.Spec.Channel = "stable"
	cluster.Create(t, sub)
	sub.Status = operatorsv1alpha1.SubscriptionStatus{InstalledCSV: installed, CurrentCSV: installed, LastUpdated: metav1.Now()}
	suite.Must(t, cluster.Client.Status().Update(t.Context(), sub))
	return sub
}

type installedStatus = v1alpha1.InstalledOperatorStatus

// await waits until the CSV's InstalledOperator has a status that passes the check.
func await(t *testing.T, csv client.Object, check func(installedStatus) bool) *v1alpha1.InstalledOperator {
	t.Helper()
	obj := &v1alpha1.InstalledOperator{ObjectMeta: fixture.Meta(csv.GetNamespace(), csv.GetName())}
	cluster.Await(t, obj, func() error {
		if err := suite.KStatus(obj.Status.Conditions, obj.Generation); err != nil || check(obj.Status) {
			return err
		}
		return fmt.Errorf("the status of %s is %+v", obj.Name, obj.Status)
	})
	return obj
}

func is(conditionType, reason string) func(installedStatus) bool {
	return func(s installedStatus) bool {
		c := meta.FindStatusCondition(s.Conditions, conditionType)
		return c != nil && c.Status == metav1.ConditionTrue && c.Reason == reason
	}
}

var running = is(v1alpha1.ConditionReady, "Succeeded")
