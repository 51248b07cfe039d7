package arena

const (
	slotAlign     = 16
	maxTinyBytes  = 256
	maxClassBytes = segmentBytes / 2
)

// A class is a size class: a slot size and the dimensions of its spans.
type class struct{ slotBytes, slots, pages int }

// classes lists the size classes in ascending order. Sizes grow by 16 bytes, then
// by one sixteenth, then by one slot fewer per page, then by whole pages.
var classes = func() (all []class) {
	for size := slotAlign; size <= maxTinyBytes; size += slotAlign {
		all = append(all, class{size, pageBytes / size, 1})
	}
	const linearStepSlots = 32
	for slots := pageBytes / maxTinyBytes * 15 / 16; slots > 0; {
		all = append(all, class{pageBytes / slots &^ (slotAlign - 1), slots, 1})
		if slots > linearStepSlots {
			slots = max(slots*15/16, linearStepSlots)
		} else {
			slots--
		}
	}
	for pages := 2; pages*pageBytes <= maxClassBytes; pages++ {
		all = append(all, class{pages * pageBytes, 1, pages})
	}
	return all
}()

// classOfSize is indexed by size in units of slotAlign, rounded up.
var classOfSize = func() (table [pageBytes/slotAlign + 1]uint8) {
	class := uint8(0)
	for i := range table {
		if classes[class].slotBytes < i*slotAlign {
			class++
		}
		table[i] = class
	}
	return table
}()

func findSizeClass(size int) int {
	if size <= pageBytes {
		return int(classOfSize[(size+slotAlign-1)/slotAlign])
	}
	return len(classes) - 1 - (maxClassBytes-size)/pageBytes
}
