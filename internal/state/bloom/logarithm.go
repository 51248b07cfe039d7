package bloom

import (
	"math"
	"math/big"
)

// logPrecision has enough guard bits that the final rounding to float64 is
// harmless.
const logPrecision = 120

var logOfHalf = logOfFraction(0.5)

// log returns the float64 nearest to the natural logarithm of x, for x in (0, 1).
//
// The last bit of math.Log depends on the CPU. Layers are sized while records are
// applied, so with math.Log a replay on another machine could build a different
// filter. The C library that RedisBloom uses also returns the nearest value, with
// rare exceptions.
func log(x float64) float64 {
	fraction, exponent := math.Frexp(x)
	sum := newPreciseFloat(float64(-exponent))
	sum.Mul(sum, logOfHalf).Add(sum, logOfFraction(fraction))
	nearest, _ := sum.Float64()
	return nearest
}

// logOfFraction sums 2(z + z³/3 + z⁵/5 + ...), where z = (x-1)/(x+1). With x in
// [0.5, 1), each term is at most a ninth of the one before.
func logOfFraction(x float64) *big.Float {
	z, term, sum := newPreciseFloat(x), newPreciseFloat(x), newPreciseFloat(0)
	z.Sub(z, newPreciseFloat(1)).Quo(z, term.Add(term, newPreciseFloat(1)))
	power, square := newPreciseFloat(0).Add(z, z), newPreciseFloat(0).Mul(z, z)
	for i := range logPrecision / 3 {
		sum.Add(sum, term.Quo(power, term.SetInt64(int64(2*i+1))))
		power.Mul(power, square)
	}
	return sum
}

func newPreciseFloat(x float64) *big.Float { return new(big.Float).SetPrec(logPrecision).SetFloat64(x) }
