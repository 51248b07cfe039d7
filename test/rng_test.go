package test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// An RNG makes the random choices of one seeded test.
type RNG struct{ *rand.Rand }

func newRNG(seed uint64) RNG { return RNG{rand.New(rand.NewPCG(seed, 0))} }

func (rng RNG) isChosen(percent int) bool { return rng.IntN(100) < percent }

// maybeArgs returns args with a probability of percent, and otherwise nil.
func (rng RNG) maybeArgs(percent int, args ...any) command {
	if !rng.isChosen(percent) {
		return nil
	}
	return cmd(args...)
}

// makeRandomText returns size incompressible bytes.
func makeRandomText(seed uint64, size int) string {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b) // never fails
	return string(b)
}

func pick[T any](rng RNG, choices ...T) T { return choices[rng.IntN(len(choices))] }

// pickRecent returns one of the last n elements of history, which must not be empty.
func pickRecent[T any](rng RNG, history []T, n int) T {
	return pick(rng, history[max(len(history)-n, 0):]...)
}

func shuffle[T any](rng RNG, items []T) []T {
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// pickSeveral returns one to three results of draw, which may repeat.
func pickSeveral[T any](rng RNG, draw func() T) command {
	var c command
	for range pick(rng, 1, 1, 1, 2, 3) {
		c = append(c, fmt.Sprint(draw()))
	}
	return c
}

type weighted[T any] struct {
	weight int
	value  T
}

func pickWeighted[T any](rng RNG, choices []weighted[T]) T {
	total := 0
	for _, c := range choices {
		total += c.weight
	}
	n := rng.IntN(total)
	for ; n >= choices[0].weight; choices = choices[1:] {
		n -= choices[0].weight
	}
	return choices[0].value
}
