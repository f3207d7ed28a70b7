// Command push sends an image archive to a test registry, and prints its reference by digest.
// Unlike `docker push`, it needs no daemon setting for plain HTTP.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"triptych.dev/triptych/test/registry"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: push ARCHIVE REFERENCE")
	}
	img, err := tarball.ImageFromPath(os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	reference, err := registry.PushImage(context.Background(), os.Args[2], img)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reference)
}
