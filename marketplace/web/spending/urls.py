from django.urls import path

from marketplace.web.spending import budgets, order_forms, orders, overview, statements

urlpatterns = [
    path("spending/", overview.index),
    path("spending/budgets/new/", budgets.add),
    path("spending/budgets/<int:pk>/", budgets.edit),
    path("spending/budgets/<int:pk>/remove/", budgets.remove),
    path("spending/orders/", orders.index),
    path("spending/statements/", statements.index),
    path("spending/statements/<str:month>.csv", statements.download),
    path("calls/<str:call_id>/update/", order_forms.update),
    path("calls/<str:call_id>/amount/", order_forms.change_amount),
    path("calls/<str:call_id>/problem/", order_forms.report_problem),
    path("calls/<str:call_id>/cancel-order/", order_forms.cancel_order),
    path("calls/<str:call_id>/withdraw-claim/", order_forms.withdraw_claim),
    path("calls/<str:call_id>/settle/", order_forms.settle),
    path("calls/<str:call_id>/updates/<str:update_id>/files/<int:index>/", order_forms.download),
]
