package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"

	"triptych.dev/triptych/internal/image"
	"triptych.dev/triptych/internal/index"
	"triptych.dev/triptych/internal/index/load"
	"triptych.dev/triptych/internal/policy"
)

// catalogFlags say which catalog an offline command reads.
type catalogFlags struct {
	source, caFile string
	timeout        time.Duration
	registry       image.Options
}

// addCatalogFlags adds the required --catalog, and the flags for reaching its registry.
func addCatalogFlags(cmd *cobra.Command) *catalogFlags {
	f := &catalogFlags{registry: image.Options{Keychain: authn.DefaultKeychain}}
	flags := cmd.Flags()
	flags.StringVar(&f.source, "catalog", "", "read this file-based catalog: `IMAGE|DIR`")
	flags.StringVar(&f.caFile, "ca-file", "", "trust the PEM certificates in this `file` beside the system's")
	flags.StringSliceVar(&f.registry.Insecure, "insecure", nil, "allow plain HTTP for this `host` (repeatable)")
	flags.StringSliceVar(&f.registry.Mirrors, "mirror", nil, "try this `host[/path]` in place of the image's host first (repeatable)")
	flags.DurationVar(&f.timeout, "timeout", policy.DefaultTimeout, "give up the pull after this long; 0 means never")
	_ = cmd.MarkFlagRequired("catalog") // fails only for an unknown flag
	return f
}

// open loads the catalog, and warns of the files in it that could not be read.
func (f *catalogFlags) open(cmd *cobra.Command) (*index.Index, error) {
	idx, err := f.load(cmd.Context())
	if image.ReasonOf(err) != "" {
		return nil, err // It names the image, without any password in it.
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", f.source, err)
	}
	for _, problem := range idx.Problems {
		cmd.PrintErrln("warning: skipped", problem)
	}
	return idx, nil
}

func (f *catalogFlags) load(ctx context.Context) (*index.Index, error) {
	if _, err := os.Lstat(f.source); err == nil || !looksLikeImage(f.source) {
		idx, err := load.Path(ctx, f.source)
		if err == nil && len(idx.Packages) == 0 {
			err = errors.New("it has no package; name a directory of olm.package, olm.channel and olm.bundle documents")
		}
		return idx, err
	}
	opts := f.registry
	if f.caFile != "" {
		var err error
		if opts.CA, err = os.ReadFile(f.caFile); err != nil {
			return nil, err
		}
	}
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	img, err := image.Open(ctx, f.source, opts)
	if err != nil {
		return nil, err
	}
	return load.Image(ctx, img, "")
}

// looksLikeImage keeps a mistyped path from being sent to Docker Hub: an image names its registry, a tag or a digest.
func looksLikeImage(source string) bool {
	if filepath.IsAbs(source) || strings.HasPrefix(source, ".") {
		return false
	}
	host, _, nested := strings.Cut(source, "/")
	return strings.ContainsAny(source, ":@") || nested && (host == "localhost" || strings.Contains(host, "."))
}
