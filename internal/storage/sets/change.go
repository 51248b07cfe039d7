package sets

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// Add inserts item unless its key exists, and reports whether it did.
func (s *Set[T]) Add(item T) bool {
	if len(s.root.Value()) == 0 {
		s.root = s.newNode(rootNode, 0, nil)
	}
	added, sibling := s.add(s.root, item)
	if !added {
		return false
	}
	editHeader(s.table, s.root).count++
	if sibling.node != rootNode {
		// The root's row key is fixed, so its remaining contents move to a new
		// child.
		left := child{node: s.allocateNodeNumber()}
		s.newNode(left.node, headerOf(s.root).height, s.root.Value()[headerBytes:])
		s.table.Resize(s.root, headerBytes+2*arena.SizeOf[child]())
		headerOf(s.root).height++
		copy(itemsOf[child](s.root), []child{left, sibling})
	}
	return true
}

// Put inserts item, or replaces the item with the same key.
func (s *Set[T]) Put(item T) {
	if s.Add(item) {
		return
	}
	leaf, _, _ := s.findLeaf(arena.LoadSortKey(&item))
	i, _ := search(itemsOf[T](leaf), arena.LoadSortKey(&item))
	*rows.Edit[T](s.table, leaf, getItemOffset[T](i)) = item
}

// Remove deletes the item with key, and reports whether it existed.
func (s *Set[T]) Remove(key uint64) bool {
	if !s.remove(s.root, key) {
		return false
	}
	if len(s.root.Value()) > 0 {
		editHeader(s.table, s.root).count--
	}
	return true
}

// Clear deletes every item, without loading the leaves.
func (s *Set[T]) Clear() {
	if len(s.root.Value()) > 0 {
		s.clear(s.root)
	}
}

// add inserts item into the subtree of node. If node splits, it returns the new
// right sibling.
func (s *Set[T]) add(node *rows.Row, item T) (added bool, sibling child) {
	key := arena.LoadSortKey(&item)
	if !isInner(node) {
		i, found := search(itemsOf[T](node), key)
		if found || len(node.Value()) == 0 { // empty only after a failed read
			return false, child{}
		}
		if sibling = insertOrSplit(s, node, i, item); sibling.node != rootNode {
			// Assign the key range between the two leaves to the new one.
			// Otherwise each of a series of descending keys would go to the end of
			// the full leaf and split it again.
			left := itemsOf[T](node)
			sibling.first = arena.LoadSortKey(&left[len(left)-1]) + 1
		}
		return true, sibling
	}
	children := itemsOf[child](node)
	i := findChild(children, key)
	if added, sibling = s.add(s.findNode(children[i].node), item); sibling.node != rootNode {
		sibling = insertOrSplit(s, node, i+1, sibling)
	}
	return added, sibling
}

func insertOrSplit[T, E any](s *Set[T], node *rows.Row, i int, entry E) (sibling child) {
	size := arena.SizeOf[E]()
	if len(node.Value())+size <= maxNodeBytes(node) {
		insertAt(s.table, node, i, entry)
		return child{}
	}
	// An append leaves node full, which suits ascending keys. Any other insertion
	// splits node in half.
	keep := len(itemsOf[E](node))
	if i < keep {
		keep /= 2
	}
	sibling.node = s.allocateNodeNumber()
	right := s.newNode(sibling.node, headerOf(node).height, node.Value()[headerBytes+keep*size:])
	s.table.Resize(node, headerBytes+keep*size)
	if i < keep {
		insertAt(s.table, node, i, entry)
	} else {
		insertAt(s.table, right, i-keep, entry)
	}
	sibling.first = arena.LoadSortKey(&itemsOf[E](right)[0])
	return sibling
}

// remove deletes key from the subtree of node. Empty nodes are deleted; underfull
// nodes are not merged.
func (s *Set[T]) remove(node *rows.Row, key uint64) bool {
	if !isInner(node) {
		i, found := search(itemsOf[T](node), key)
		if found {
			removeAt[T](s.table, node, i)
		}
		return found
	}
	children := itemsOf[child](node)
	i := findChild(children, key)
	childNode := s.findNode(children[i].node)
	if !s.remove(childNode, key) {
		return false
	}
	if len(childNode.Value()) == 0 {
		removeAt[child](s.table, node, i)
	}
	return true
}

func (s *Set[T]) clear(node *rows.Row) {
	if isInner(node) {
		for _, c := range itemsOf[child](node) {
			if headerOf(node).height == 1 {
				var key nodeKey
				s.table.DeleteExisting(key.encode(s.owner, c.node))
			} else if childNode := s.findNode(c.node); childNode != nil {
				s.clear(childNode)
			}
		}
	}
	s.table.Resize(node, 0)
}

func (s *Set[T]) allocateNodeNumber() uint64 {
	editHeader(s.table, s.root).lastNode++
	return headerOf(s.root).lastNode
}

func (s *Set[T]) newNode(number uint64, height uint32, body []byte) *rows.Row {
	var key nodeKey
	node := s.table.Create(key.encode(s.owner, number))
	copy(s.table.Resize(node, headerBytes+len(body))[headerBytes:], body)
	*headerOf(node) = header{height: height}
	return node
}
