package unpacker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/test/corpus"
	"triptych.dev/triptych/test/registry"
	"triptych.dev/triptych/test/suite"
)

func TestWholeCorpusAtOnce(t *testing.T) {
	t.Parallel()
	rows, reg, namespace := corpus.Rows(t), newRegistry(t, false), cluster.Namespace(t)
	var requests []*v1alpha1.BundleUnpack
	for i, row := range rows {
		files, err := registry.ReadFiles(os.DirFS(filepath.Join(corpus.Bundles(t), row["path"])))
		suite.Must(t, err)
		image, _ := reg.push(t, fmt.Sprint("corpus:", i), files)
		requests = append(requests, request(t, namespace, image))
	}
	for i, row := range rows {
		bu := requests[i]
		if row["manifest_files"] == "0" {
			await(t, bu, v1alpha1.ReasonInvalidBundle, "manifests")
			continue
		}
		await(t, bu, v1alpha1.ReasonUnpacked)
		equal(t, row["path"], fmt.Sprint(bu.Status.Bundle.CSVName, " ", bu.Status.Bundle.Objects), row["csv_name"]+" "+row["objects"])
		equal(t, row["path"]+"'s ConfigMaps", len(bu.Status.Content.ConfigMaps), 1)
	}
}
