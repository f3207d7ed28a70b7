// Command unpacker turns bundle images into stored manifests.
package main

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"triptych.dev/triptych/controllers/unpacker"
	"triptych.dev/triptych/internal/cli"
	"triptych.dev/triptych/internal/component"
)

func main() { cli.Main(command()) }

func command() *cobra.Command {
	opts := unpacker.DefaultOptions()
	root := component.Command(component.Unpacker, "Turn bundle images into stored manifests", &opts.Options,
		func(ctx context.Context, cfg *rest.Config) error { return unpacker.Run(ctx, cfg, opts) })
	root.AddCommand(pullCommand())
	return root
}
