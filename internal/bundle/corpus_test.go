package bundle_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"triptych.dev/triptych/internal/bundle"
	"triptych.dev/triptych/internal/olm"
	"triptych.dev/triptych/test/corpus"
)

func TestCorpus(t *testing.T) {
	t.Parallel()
	root := corpus.Bundles(t)
	for _, row := range corpus.Rows(t) {
		t.Run(row["path"], func(t *testing.T) {
			b, err := bundle.FromDir(filepath.Join(root, row["path"]))
			if row["objects"] == "0" {
				if !bundle.IsInvalid(err) || !strings.Contains(err.Error(), "no manifests") {
					t.Fatalf("got %v, want a refusal for having no manifests", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			size, maxVersion := 0, "-"
			for _, data := range b.Files {
				size += len(data)
			}
			for _, p := range b.Properties {
				if p.Type == olm.PropertyMaxOpenShiftVersion {
					maxVersion = string(p.Value)
				}
			}
			for column, got := range map[string]string{
				"package": b.Package, "csv_name": b.CSV.Name, "version": b.Version(), "objects": strconv.Itoa(len(b.Objects)),
				"raw_bytes": strconv.Itoa(size), "max_openshift_version": maxVersion,
			} {
				if got != row[column] {
					t.Errorf("%s is %s, want %s", column, got, row[column])
				}
			}
			for _, warning := range b.Warnings {
				t.Log(warning)
			}
		})
	}
}
