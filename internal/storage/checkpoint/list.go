package checkpoint

const listBlockLen = 1024

// A blockList is a list of pointers that grows without copying them. The zero value is empty.
type blockList[T any] struct {
	blocks []*[listBlockLen]*T
	len    int
}

func (l *blockList[T]) at(i int) **T { return &l.blocks[i/listBlockLen][i%listBlockLen] }

func (l *blockList[T]) push(object *T) {
	if l.len == len(l.blocks)*listBlockLen {
		l.blocks = append(l.blocks, new([listBlockLen]*T))
	}
	*l.at(l.len) = object
	l.len++
}

// getRun returns between 1 and limit consecutive objects, starting at index first.
func (l *blockList[T]) getRun(first, limit int) []*T {
	run := l.blocks[first/listBlockLen][first%listBlockLen:]
	return run[:min(len(run), limit, l.len-first)]
}
