package fanout

import (
	"errors"
	"testing"
	"time"
)

type attemptLog chan Attempt

func (l attemptLog) Attempted(a Attempt) { l <- a }

func TestObserverSeesAttemptsThatReachNoWorker(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	d, _ := startOn(t, n)
	_, err := n.admin().PauseConsumer(t.Context(), testStream, testConsumer, time.Now().Add(time.Hour))
	must(t, err)

	attempts, began := make(attemptLog, 1+maxRetries), time.Now()
	d.Observe(attempts)
	offer(t, d, post(1, 1))
	d.Observe(nil)
	for retries := range 2 {
		a := <-attempts
		if a.Retries != retries || !errors.Is(a.Err, errLost) || !a.Received.IsZero() || a.Sent.Before(began) || a.Ended.Sub(a.Sent) < lossTimeout {
			t.Fatalf("attempt %d is %+v, expected one lost in NATS since %v", retries, a, began)
		}
		began = a.Sent.Add(lossTimeout)
	}
}
