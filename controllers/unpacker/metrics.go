package unpacker

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"triptych.dev/triptych/api/v1alpha1"
)

const outcomeSuccess = "Success"

var (
	attemptsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "triptych_unpack_attempts_total",
		Help: "Finished unpack attempts, by strategy and by outcome: Success or the reason of the failure.",
	}, []string{"strategy", "outcome"})
	attemptSeconds = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "triptych_unpack_duration_seconds",
		Help:    "How long finished unpack attempts took.",
		Buckets: prometheus.ExponentialBuckets(0.01, 3, 11),
	}, []string{"strategy"})
	bytesTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "triptych_unpack_bytes_total",
		Help: "Compressed bytes received from registries (Direct) and from Jobs (Job).",
	}, []string{"strategy"})
)

func countAttempt(strategy v1alpha1.UnpackStrategy, outcome string, started time.Time) {
	attemptsTotal.WithLabelValues(string(strategy), outcome).Inc()
	attemptSeconds.WithLabelValues(string(strategy)).Observe(time.Since(started).Seconds())
}

func countBytes(strategy v1alpha1.UnpackStrategy, n int) {
	bytesTotal.WithLabelValues(string(strategy)).Add(float64(n))
}
