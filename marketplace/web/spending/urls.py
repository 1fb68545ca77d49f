from django.urls import path

from marketplace.web.spending import budgets, order_forms, orders, overview, rules, statements, tiers, what_if

urlpatterns = [
    path("spending/", overview.index, name="spending"),
    path("spending/rules/", rules.index, name="spending-rules"),
    path("spending/rules/what-if/", what_if.answer, name="spending-what-if"),
    path("spending/tiers/new/", tiers.edit, name="spending-tiers-new"),
    path("spending/tiers/<int:pk>/", tiers.edit, name="spending-tier"),
    path("spending/tiers/<int:pk>/remove/", tiers.remove, name="spending-tier-remove"),
    path("spending/budgets/new/", budgets.add, name="spending-budgets-new"),
    path("spending/budgets/summary/", budgets.summary, name="spending-budgets-summary"),
    path("spending/budgets/<int:pk>/", budgets.edit, name="spending-budget"),
    path("spending/budgets/<int:pk>/remove/", budgets.remove, name="spending-budget-remove"),
    path("spending/orders/", orders.index, name="spending-orders"),
    path("spending/statements/", statements.index, name="spending-statements"),
    path("spending/statements/<str:month>.csv", statements.download, name="spending-statement-csv"),
    path("calls/<str:call_id>/update/", order_forms.update, name="call-update"),
    path("calls/<str:call_id>/amount/", order_forms.change_amount, name="call-amount"),
    path("calls/<str:call_id>/problem/", order_forms.report_problem, name="call-problem"),
    path("calls/<str:call_id>/cancel-order/", order_forms.cancel_order, name="call-cancel-order"),
    path("calls/<str:call_id>/withdraw-claim/", order_forms.withdraw_claim, name="call-withdraw-claim"),
    path("calls/<str:call_id>/settle/", order_forms.settle, name="call-settle"),
    path(
        "calls/<str:call_id>/updates/<str:update_id>/files/<int:index>/", order_forms.download, name="call-update-file"
    ),
]
