package selftest

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// A biasedCard is slow, or wrong, when it adds points with one of the two arithmetics.
type biasedCard struct {
	device.Card
	tensor, wrong bool
}

func (c biasedCard) Retuned(t device.Tuning) device.Card {
	c.Card = c.Card.Retuned(t)
	return c
}

func (c biasedCard) NewStream(highPriority bool) (device.Stream, error) {
	stream, err := c.Card.NewStream(highPriority)
	if c.Properties().Tuning.TensorField != c.tensor {
		return stream, err
	}
	return biasedStream{stream, c.wrong}, err
}

type biasedStream struct {
	device.Stream
	wrong bool
}

func (s biasedStream) skew(scalars device.Scalars) device.Scalars {
	if s.wrong {
		scalars.BScale = fr.NewElement(2)
	} else {
		time.Sleep(time.Hour)
	}
	return scalars
}

// The emulation's small trials take binary digits, and a card's take Eisenstein digits.

func (s biasedStream) PrepareScalars(curve device.Curve, dst device.Ptr, scalars device.Scalars, bias [4]uint64) {
	s.Stream.PrepareScalars(curve, dst, s.skew(scalars), bias)
}

func (s biasedStream) PrepareEisenstein(curve device.Curve, dst device.Digits, scalars device.Scalars, radix device.Radix) {
	s.Stream.PrepareEisenstein(curve, dst, s.skew(scalars), radix)
}

func TestPickKeepsTheFasterOfKernelsThatAgree(t *testing.T) {
	card := devicetest.Card(t)
	all := device.TuningFor(card.Properties().Major, card.Properties().Tuning.SharedBytes)
	if card = card.Retuned(all); !all.TensorField {
		t.Skip("this card has only one arithmetic")
	}
	// On the virtual clock, only the bias takes time.
	synctest.Test(t, func(t *testing.T) {
		for _, slowTensor := range []bool{false, true} {
			picked, err := Pick(biasedCard{Card: card, tensor: slowTensor}, math.MaxInt)
			require.NoError(t, err)
			require.Equal(t, !slowTensor, picked.TensorField)
			require.Equal(t, all.AffineSums && !slowTensor, picked.AffineSums)
			require.Equal(t, all.TensorNTT, picked.TensorNTT)
		}
	})
	_, err := Pick(biasedCard{Card: card, tensor: true, wrong: true}, math.MaxInt)
	require.ErrorIs(t, err, ErrWrong)
	picked, err := Pick(biasedCard{Card: card, tensor: true, wrong: true}, 1000)
	require.NoError(t, err)
	require.Equal(t, all, picked, "no trial fits")
}
