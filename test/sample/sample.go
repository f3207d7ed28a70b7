// Package sample holds the bundles of greeter, the operator that the demo and the e2e tests install.
//
// For each Greeting it writes a ConfigMap and a status. Channel stable has 1.0.0
// and 1.1.0. Channel fast goes on to 2.0.0, which adds version v2 of Greeting
// with a conversion webhook, admission webhooks and an APIService.
package sample

import (
	"bytes"
	"embed"
	"io/fs"

	"triptych.dev/triptych/test/registry"
)

// Name is the package's name as the bundles are written.
const Name = "greeter"

// Image is the operator's image as the bundles are written. No registry serves it.
const Image = "sample.invalid/operator:1"

//go:embed bundles
var bundles embed.FS

// Bundles returns every version, oldest first. The package, its API groups and its
// objects are renamed after name, so that several copies can share a cluster.
func Bundles(name, image string) ([]registry.Files, error) {
	versions, err := fs.Glob(bundles, "bundles/*")
	if err != nil {
		return nil, err
	}
	var all []registry.Files
	for _, version := range versions {
		dir, err := fs.Sub(bundles, version)
		if err != nil {
			return nil, err
		}
		files, err := registry.ReadFiles(dir)
		if err != nil {
			return nil, err
		}
		for path, data := range files {
			data = bytes.ReplaceAll(data, []byte(Name), []byte(name))
			files[path] = bytes.ReplaceAll(data, []byte(Image), []byte(image))
		}
		all = append(all, files)
	}
	return all, nil
}
