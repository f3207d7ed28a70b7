package unpacker

var Remove = remove
