// Command greeter is the sample operator.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// operator is one running copy.
type operator struct {
	client dynamic.Interface
	// group is the API group of Greetings.
	group      string
	salutation string
}

func main() {
	o := &operator{}
	flag.StringVar(&o.group, "group", "", "API group of Greetings")
	flag.StringVar(&o.salutation, "salutation", "Hello", "first word of each greeting")
	serve := flag.Bool("serve", false, "serve the webhooks and the APIService")
	flag.Parse()

	cfg, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	o.client = dynamic.NewForConfigOrDie(cfg)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if *serve {
		go func() { log.Fatal(o.serveWebhooks()) }()
		go func() { log.Fatal(o.serveAPI(ctx)) }()
	}
	// An empty list yields the one name "", which means all namespaces.
	for namespace := range strings.SplitSeq(os.Getenv("WATCH_NAMESPACE"), ",") {
		go o.watch(ctx, namespace)
	}
	<-ctx.Done()
}
