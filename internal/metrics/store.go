package metrics

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hob/hob/internal/store"
)

// Store returns inner, with its calls counted.
func (m *Metrics) Store(inner store.Store) store.Store {
	startAtZero(m.storeRequests, []string{"get", "get_range", "put", "list", "delete"}, "ok", "error")
	return &countedStore{inner, m, m.storeBytes.WithLabelValues("read"), m.storeBytes.WithLabelValues("written")}
}

type countedStore struct {
	inner         store.Store
	metrics       *Metrics
	read, written prometheus.Counter
}

func (s *countedStore) count(operation string, took time.Duration, err error) {
	outcome := "error"
	switch {
	case err == nil:
		outcome = "ok"
	case errors.Is(err, store.ErrNotFound):
		outcome = "not_found"
	case errors.Is(err, store.ErrConflict):
		outcome = "conflict"
	case errors.Is(err, context.Canceled):
		outcome = "cancelled"
	}
	s.metrics.storeRequests.WithLabelValues(operation, outcome).Inc()
	s.metrics.storeTime.WithLabelValues(operation).Observe(took.Seconds())
}

func (s *countedStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	began := time.Now()
	data, version, err := s.inner.Get(ctx, key)
	s.count("get", time.Since(began), err)
	s.read.Add(float64(len(data)))
	return data, version, err
}

func (s *countedStore) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	began := time.Now()
	data, err := s.inner.GetRange(ctx, key, offset, length)
	s.count("get_range", time.Since(began), err)
	s.read.Add(float64(len(data)))
	return data, err
}

func (s *countedStore) Put(ctx context.Context, key string, data []byte, cond store.Condition) (store.Version, error) {
	began := time.Now()
	version, err := s.inner.Put(ctx, key, data, cond)
	if s.count("put", time.Since(began), err); err == nil {
		s.written.Add(float64(len(data)))
	}
	return version, err
}

func (s *countedStore) Delete(ctx context.Context, key string) error {
	began := time.Now()
	err := s.inner.Delete(ctx, key)
	s.count("delete", time.Since(began), err)
	return err
}

// DeleteIf implements store.ConditionalDeleter, as far as the inner store does.
func (s *countedStore) DeleteIf(ctx context.Context, key string, version store.Version) error {
	began := time.Now()
	err := store.DeleteIf(ctx, s.inner, key, version)
	if !errors.Is(err, errors.ErrUnsupported) {
		s.count("delete", time.Since(began), err)
	}
	return err
}

// List is timed to its first entry, after which the caller sets the pace.
func (s *countedStore) List(ctx context.Context, prefix, after string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		began, took := time.Now(), time.Duration(0)
		var failure error
		for entry, err := range s.inner.List(ctx, prefix, after) {
			if took == 0 {
				took = time.Since(began)
			}
			if failure = err; !yield(entry, err) {
				break
			}
		}
		if took == 0 {
			took = time.Since(began)
		}
		s.count("list", took, failure)
	}
}
