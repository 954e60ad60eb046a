Measured by ``python -m benchmarks real_speed`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Geometric means over 23 regression and 14 classification tables
   :header-rows: 1
   :stub-columns: 1

   * -
     - ours
     - against
     - its time
     - speed-up
     - by table
   * - INRLaplaceRegressor: fit
     - 760 ms
     - forest
     - 620 ms
     - 0.81x
     - 0.21x to 4.0x
   * - INRLaplaceRegressor: 19 quantiles of the test rows
     - 24 ms
     - forest
     - 44 ms
     - 1.81x
     - 0.84x to 5.3x
   * - INRLaplaceRegressor: the interval of one row
     - 1.7 ms
     - forest
     - 8.9 ms
     - 5.32x
     - 3.67x to 6.6x
   * - INRLaplaceRegressor: predict_std, against those quantiles
     - 21 ms
     - forest
     - 44 ms
     - 2.04x
     - 0.97x to 5.9x
   * - INRLaplaceClassifier: fit and predict_proba
     - 400 ms
     - CatBoost
     - 490 ms
     - 1.21x
     - 0.39x to 6.3x
   * - SFRClassifier: fit and predict_proba
     - 650 ms
     - CatBoost
     - 490 ms
     - 0.74x
     - 0.20x to 3.0x
