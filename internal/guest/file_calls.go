package guest

// FileCalls are further operations on files.
type FileCalls struct{}
