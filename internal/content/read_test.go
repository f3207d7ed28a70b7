package content_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"triptych.dev/triptych/internal/bundle"
	"triptych.dev/triptych/internal/content"
	"triptych.dev/triptych/test/controlplane"
	"triptych.dev/triptych/test/suite"
)

// crowded fills a ConfigMap's keys and its values at once, which is the most that etcd is asked to hold.
func crowded() bundle.Files {
	files := large(1 << 20)
	for i := range 700 {
		files[fmt.Sprintf("manifests/a%0240d.yaml", i)] = object("Service", fmt.Sprint("s", i))
	}
	for i := range 600 {
		files[fmt.Sprintf("manifests/b%0240d.yaml", i)] = nil
	}
	return files
}

func TestOnAnAPIServer(t *testing.T) {
	t.Parallel()
	log.SetLogger(logr.Discard())
	ctx := t.Context()
	cp, err := controlplane.Start(ctx)
	suite.Must(t, err)
	t.Cleanup(func() { suite.Must(t, cp.Stop()) })
	kube := suite.On(cp.Client)

	longChannels := "annotations:\n  " + bundle.AnnotationChannels + ": " + strings.Repeat("c", 300<<10)
	for name, tc := range map[string]struct {
		files bundle.Files
		split bool
	}{
		"colliding keys":   {colliding(), false},
		"long annotations": {bundle.Files{"metadata/annotations.yaml": []byte(longChannels)}, false},
		"one large file":   {large(2 << 20), true},
		"crowded":          {crowded(), true},
	} {
		t.Run(name, func(t *testing.T) {
			want, namespace := widget(t, tc.files), kube.Namespace(t)
			c, err := content.Encode(want, namespace, source)
			suite.Must(t, err)
			for _, part := range c.ConfigMaps {
				if _, _, err := content.Read(ctx, cp.Client, c.Reference); !errors.Is(err, content.ErrMissing) {
					t.Fatalf("before the last part is there, got %v", err)
				}
				kube.Create(t, part)
			}
			got, from, err := content.Read(ctx, cp.Client, c.Reference)
			suite.Must(t, err)
			if from != source || !cmp.Equal(want.Objects, got.Objects) || !cmp.Equal(want.Warnings, got.Warnings) {
				t.Errorf("read %d of %d objects from %s", len(got.Objects), len(want.Objects), from)
			}

			var selected corev1.ConfigMapList
			suite.Must(t, cp.Client.List(ctx, &selected, client.InNamespace(namespace), client.HasLabels{content.Label}))
			if n := len(c.ConfigMaps); len(selected.Items) != n || tc.split != (n > 1) {
				t.Errorf("the label selects %d of %d ConfigMaps", len(selected.Items), n)
			}

			part := c.ConfigMaps[0]
			part.BinaryData = nil
			if err := cp.Client.Update(ctx, part); !apierrors.IsInvalid(err) {
				t.Errorf("editing a part gave %v", err)
			}
			suite.Must(t, cp.Client.Delete(ctx, part))
			part.ResourceVersion = ""
			kube.Create(t, part)
			if _, _, err := content.Read(ctx, cp.Client, c.Reference); !errors.Is(err, content.ErrAltered) {
				t.Errorf("after a part was replaced, got %v", err)
			}
		})
	}
}
