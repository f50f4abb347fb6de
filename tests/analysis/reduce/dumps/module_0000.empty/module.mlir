module @empty {
  func.func @main() {
    return loc(#loc2)
  } loc(#loc1)
} loc(#loc)
#loc = loc("-":1:1)
#loc1 = loc("-":1:17)
#loc2 = loc("-":1:37)
