#pragma once

#include <cmath>

#include "shardwell/optimizer.h"

namespace shardwell::test {

/// One parameter under each optimizer, in double precision, as torch.optim's documentation and
/// the FTRL paper state the rules. It shares no code with the product.
class PlainParameter {
 public:
  explicit PlainParameter(double weight) : w_(weight) {}

  [[nodiscard]] double weight() const { return w_; }

  void step(const Optimizer& optimizer, double gradient) {
    ++t_;
    std::visit([&](const auto& chosen) { this->apply(chosen, gradient); }, optimizer);
  }

 private:
  void apply(const NoOptimizer& /*none*/, double g) { w_ += g; }

  void apply(const Sgd& o, double g) { w_ -= o.lr * (g + o.weight_decay * w_); }

  void apply(const Momentum& o, double g) {
    g += o.weight_decay * w_;
    velocity_ = t_ == 1 ? g : o.momentum * velocity_ + (1 - o.dampening) * g;
    w_ -= o.lr * (o.nesterov ? g + o.momentum * velocity_ : velocity_);
  }

  void apply(const Adam& o, double g) {
    g += o.weight_decay * w_;
    mean_ = o.beta1 * mean_ + (1 - o.beta1) * g;
    square_ = o.beta2 * square_ + (1 - o.beta2) * g * g;
    w_ -= o.lr * mean_ / (1 - std::pow(o.beta1, t_)) /
          (std::sqrt(square_ / (1 - std::pow(o.beta2, t_))) + o.eps);
  }

  void apply(const AdamW& o, double g) {
    w_ -= o.lr * o.weight_decay * w_;
    apply(Adam{o.lr, o.beta1, o.beta2, o.eps}, g);
  }

  void apply(const Adagrad& o, double g) {
    g += o.weight_decay * w_;
    square_ += g * g;
    w_ -= o.lr / (1 + (t_ - 1) * o.lr_decay) * g /
          (std::sqrt(o.initial_accumulator + square_) + o.eps);
  }

  // As for a row that has only this parameter.
  void apply(const RowwiseAdagrad& o, double g) {
    apply(Adagrad{o.lr, o.lr_decay, o.weight_decay, o.initial_accumulator, o.eps}, g);
  }

  void apply(const RmsProp& o, double g) {
    g += o.weight_decay * w_;
    square_ = o.alpha * square_ + (1 - o.alpha) * g * g;
    if (o.centered) mean_ = o.alpha * mean_ + (1 - o.alpha) * g;
    velocity_ = o.momentum * velocity_ + g / (std::sqrt(square_ - mean_ * mean_) + o.eps);
    w_ -= o.lr * velocity_;
  }

  // Algorithm 1 of the paper, with z started where it yields the initial weight.
  void apply(const Ftrl& o, double g) {
    if (t_ == 1 && w_ != 0) z_ = -w_ * (o.beta / o.lr + o.l2) - std::copysign(o.l1, w_);
    const double sigma = (std::sqrt(square_ + g * g) - std::sqrt(square_)) / o.lr;
    z_ += g - sigma * w_;
    square_ += g * g;
    w_ = std::abs(z_) <= o.l1
             ? 0
             : -(z_ - std::copysign(o.l1, z_)) / ((o.beta + std::sqrt(square_)) / o.lr + o.l2);
  }

  double w_;
  double t_ = 0;
  double mean_ = 0;
  double square_ = 0;
  double velocity_ = 0;
  double z_ = 0;
};

}  // namespace shardwell::test
