from django.urls import path

from marketplace.web.spending import budgets, orders, overview, statements

urlpatterns = [
    path("spending/", overview.index),
    path("spending/budgets/new/", budgets.add),
    path("spending/budgets/<int:pk>/", budgets.edit),
    path("spending/budgets/<int:pk>/remove/", budgets.remove),
    path("spending/orders/", orders.index),
    path("spending/statements/", statements.index),
    path("spending/statements/<str:month>.csv", statements.download),
    path("calls/<str:call_id>/update/", orders.update),
    path("calls/<str:call_id>/settle/", orders.settle),
]
