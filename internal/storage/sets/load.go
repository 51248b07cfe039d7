package sets

import "tlcache/internal/storage/rows"

// LoadLeaves looks up, in one load round, up to count leaves with the same parent: the leaf of key, and
// those after it if isAscending, or else those before it. It returns their number.
func (s Set[T]) LoadLeaves(key uint64, count int, isAscending bool) int {
	for node := s.root; isInner(node); {
		children := itemsOf[child](node)
		i := findChild(children, key)
		if headerOf(node).height > 1 {
			node = s.findNode(children[i].node)
			continue
		}
		if isAscending {
			children = children[i:min(i+count, len(children))]
		} else {
			children = children[max(i+1-count, 0) : i+1]
		}
		rows.Gather(len(children), func(i int) { s.findNode(children[i].node) })
		return len(children)
	}
	return 0
}
