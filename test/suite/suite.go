// Package suite runs a package's tests against one control plane.
package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"triptych.dev/triptych/test/controlplane"
)

// Cluster is the suite's control plane, with helpers for tests.
type Cluster struct {
	*controlplane.ControlPlane
	Kube
	// Log is the file that takes the log of the components run by Go.
	Log string

	ctx     context.Context
	running sync.WaitGroup
}

// Main is the body of a TestMain. It starts a control plane, calls setup and
// runs the tests. The suite fails if a component was denied a call, so a missing
// RBAC marker shows even where no assertion depends on that call.
func Main(m *testing.M, setup func(*Cluster)) int {
	logFile, err := os.CreateTemp("", filepath.Base(os.Args[0])+"-*.log")
	if err == nil {
		logger := logr.FromSlogHandler(slog.NewTextHandler(logFile, nil))
		log.SetLogger(logger)
		klog.SetLogger(logger)
		if err = run(m, logFile.Name(), setup); err == nil {
			_ = os.Remove(logFile.Name())
			return 0
		}
		err = fmt.Errorf("%w\nthe controllers' log is in %s", err, logFile.Name())
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func run(m *testing.M, logFile string, setup func(*Cluster)) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cp, err := controlplane.Start(ctx)
	if err != nil {
		return err
	}
	c := &Cluster{ControlPlane: cp, Kube: Kube{client: cp.Client}, Log: logFile, ctx: ctx}
	defer func() {
		cancel()
		c.running.Wait()
		err = errors.Join(err, c.denials(), cp.Stop())
	}()
	setup(c)
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

// Go runs a component, or the stand-in, until stop is called or the suite ends.
func (c *Cluster) Go(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	done := make(chan struct{})
	c.running.Go(func() {
		defer close(done)
		if err := run(ctx); err != nil && ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "a component stopped early:", err)
		}
	})
	return func() {
		cancel()
		<-done
	}
}

func (c *Cluster) denials() error {
	requests, err := c.Requests()
	seen := map[string]bool{}
	for _, r := range requests {
		if key := r.User + r.Verb + r.Resource; r.Denied && r.As == "" && !seen[key] {
			seen[key] = true
			err = errors.Join(err, c.confirmDenial(r))
		}
	}
	return err
}

// confirmDenial asks again, since an API server that has just restarted denies everything until it has read the roles.
func (c *Cluster) confirmDenial(r controlplane.Request) error {
	resource, subresource, _ := strings.Cut(r.Resource, "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: r.User,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: r.Verb, Group: r.Group, Resource: resource, Subresource: subresource, Namespace: r.Namespace, Name: r.Name,
		},
	}}
	if err := c.Client.Create(context.Background(), review); err != nil || review.Status.Allowed {
		return err
	}
	return fmt.Errorf("an RBAC marker is missing: %s", r)
}
