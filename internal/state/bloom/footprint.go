package bloom

import "math"

// EstimateFootprint estimates the maximum bytes that adding the given number of items can
// load or allocate, including any new layers.
func (f *Filter) EstimateFootprint(items int) int64 {
	if f.settings == nil {
		return 0
	}
	return estimateFootprint(*f.settings, f.layers, uint64(items))
}

// EstimateHeaderFootprint is [Filter.EstimateFootprint] for the filter that header would create.
func EstimateHeaderFootprint(header []byte, items int) int64 {
	totals, err := CheckHeader(header)
	if err != nil {
		return 0
	}
	layers := make([]layer, totals.Layers)
	for i := range layers {
		layers[i], _ = decodeLayer(header, i) // checked above
	}
	return estimateFootprint(decodeSettings(header), layers, uint64(items))
}

func estimateFootprint(s settings, layers []layer, items uint64) int64 {
	var bytes uint64
	for i := range layers {
		bytes += layers[i].estimateFootprint(items)
	}
	// New layers are sized approximately, because newLayer is slow.
	l, totals := layers[len(layers)-1], sumLayers(layers)
	for freeCapacity := l.capacity - l.items; items > freeCapacity && s.options&nonScaling == 0 && s.expansion > 0; freeCapacity = l.capacity {
		items -= freeCapacity
		l.capacity *= uint64(s.expansion)
		l.bitsPerItem, l.hashes = l.bitsPerItem+1/ln2, l.hashes+1
		l.bits = uint64(min(float64(l.capacity)*l.bitsPerItem, math.MaxInt64))
		if totals.addChecked(&l) != nil {
			break
		}
		bytes += l.estimateFootprint(items)
	}
	return int64(bytes)
}

// estimateFootprint assumes that every probed bit is in a different page.
func (l *layer) estimateFootprint(items uint64) uint64 {
	return min(l.bytes(), items*uint64(l.hashes)<<l.pageShift()/8)
}
