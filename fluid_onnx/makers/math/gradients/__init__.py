"""The operators that `paddle.grad` adds to a model that returns its own derivatives.

`f_grad` takes `Out@GRAD`, the gradient of the result of `f`, and gives `X@GRAD`, that of its input. `f_double_grad` is
the gradient of that operator, and `f_triple_grad` is the next. Their slots are:

| Slot | Holds |
| --- | --- |
| `DOut`, `DX` | What `f_grad` took, and what it gave |
| `DDX`, `DDY`, `DDOut` | The gradients of what `f_grad` gave, and of what it took |
| `D_DX`, `D_DY`, `D_DDOut` | The gradients of what `f_double_grad` gave |
| `D_DOut`, `D_DDX`, `D_DDY` | The gradients of what `f_double_grad` took |

A gradient that is left out is zero.
"""
