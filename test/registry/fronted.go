package registry

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Fronted is a registry with two ports. The front is for the code under test: it
// records requests and can be made to misbehave. The back is always open for pushes.
type Fronted struct {
	// Host is the front's host and port, and Back the back's.
	Host, Back string
	// CA is the front's certificate in PEM form, if it serves TLS.
	CA string

	front, back *httptest.Server

	mu        sync.Mutex
	seen      []*http.Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// StartFronted serves an empty registry, with TLS at the front if secure is set.
func StartFronted(secure bool) *Fronted {
	images := Handler()
	r := &Fronted{back: httptest.NewServer(images)}
	r.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, req.Clone(context.Background()))
		intercept := r.intercept
		r.mu.Unlock()
		if intercept == nil || !intercept(w, req) {
			images.ServeHTTP(w, req)
		}
	}))
	if secure {
		r.front.Config.ErrorLog = log.New(io.Discard, "", 0)
		r.front.StartTLS()
		r.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.front.Certificate().Raw}))
	} else {
		r.front.Start()
	}
	r.Host, r.Back = r.front.Listener.Addr().String(), r.back.Listener.Addr().String()
	return r
}

// Close stops the registry, and ends the requests that are being held.
func (r *Fronted) Close() {
	_ = r.front.Listener.Close()
	r.front.CloseClientConnections()
	r.front.Close()
	r.back.Close()
}

// Intercept shows each request at the front to a function first, or with nil to none.
func (r *Fronted) Intercept(intercept func(http.ResponseWriter, *http.Request) (answered bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

// Count returns how many of the requests that reached the front match.
func (r *Fronted) Count(match func(*http.Request) bool) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, req := range r.seen {
		if match(req) {
			n++
		}
	}
	return n
}
